package acme

import "sort"

// A Certificate describes an ingress_certificate, or a [Record] with or without a certificate, as a pool has loaded it.
type Certificate struct {
	// Path is that of its variable. Issuer is empty for an ingress_certificate.
	Path, Issuer string
	Names        []string
	// NotAfter is 0 if there is no key pair. RenewAt, Error and SettingsIndex are those of a record.
	NotAfter, RenewAt int64
	Error             string
	SettingsIndex     uint64
}

// A HostStatus describes the certificate that a pool presents for a host.
type HostStatus struct {
	Host       string `json:"host"`
	IsExternal bool   `json:"external,omitempty"`
	// NotAfter is 0 if no certificate names the host.
	NotAfter int64 `json:"notAfter,omitempty"`
	// IssuedBy is the issuer of that certificate, which renews it at RenewAt. It is empty for an ingress_certificate.
	IssuedBy string `json:"issuedBy,omitempty"`
	RenewAt  int64  `json:"renewAt,omitempty"`
	// RequestedFrom is the issuer that the pool asks for the host's certificate, if any. Error is why its last order failed.
	RequestedFrom string `json:"requestedFrom,omitempty"`
	Error         string `json:"error,omitempty"`
	// SettingsIndex identifies the issuer's settings with which that order failed.
	SettingsIndex uint64 `json:"settingsIndex,omitempty"`
}

// A Selection is what a pool presents and requests.
type Selection struct {
	// Presented is a set of [Certificate.Path].
	Presented map[string]bool
	Requests  []Request
	Hosts     []HostStatus
	// ExpiresAt is when the next certificate expires, which can change the selection. It is 0 if none will.
	ExpiresAt int64
}

// Select decides which certificates a pool presents and requests at now. hosts has those that it terminates TLS for, each with
// whether only external routers name it. issuers is sorted by name.
//
// An issued certificate is presented only if it is the best for one of hosts. An ingress_certificate is always presented,
// unless it has expired and Traefik could prefer it to a valid one.
func Select(hosts map[string]bool, certificates []Certificate, issuers []Issuer, now int64) Selection {
	s := Selection{Presented: map[string]bool{}}
	byName := map[string][]Certificate{}
	for _, c := range certificates {
		for _, name := range c.Names {
			byName[name] = append(byName[name], c)
		}
		if c.NotAfter > now && (s.ExpiresAt == 0 || c.NotAfter < s.ExpiresAt) {
			s.ExpiresAt = c.NotAfter
		}
	}
	isRequested := map[string]bool{}
	for _, host := range sortHosts(hosts) {
		request := SelectRequest(issuers, host)
		request.IsExternal = hosts[host]
		covering := listCovering(byName, host)
		best := selectBest(covering, request, now)
		status := HostStatus{Host: host, IsExternal: hosts[host], NotAfter: best.NotAfter, IssuedBy: best.Issuer, RenewAt: best.RenewAt}
		if best.Issuer != "" {
			s.Presented[best.Path] = true
		}
		if request.Name != "" && (best.Issuer != "" || best.NotAfter <= now) {
			status.RequestedFrom = request.Issuer
			setError(&status, covering, request)
			if !isRequested[request.Issuer+" "+request.Name] && len(s.Requests) < MaxCertificates {
				isRequested[request.Issuer+" "+request.Name] = true
				s.Requests = append(s.Requests, request)
			}
		}
		s.Hosts = append(s.Hosts, status)
	}
	presentUploaded(s.Presented, certificates, byName, now)
	return s
}

// sortHosts returns the hosts of services before the others, so that the limit of requests excludes them last.
func sortHosts(hosts map[string]bool) []string {
	ofServices := []string{}
	external := []string{}
	for host, isExternal := range hosts {
		if isExternal {
			external = append(external, host)
		} else {
			ofServices = append(ofServices, host)
		}
	}
	sort.Strings(ofServices)
	sort.Strings(external)
	return append(ofServices, external...)
}

func listCovering(byName map[string][]Certificate, host string) []Certificate {
	return append(append([]Certificate{}, byName[host]...), byName[toWildcard(host)]...)
}

func isRequestedBy(c Certificate, request Request) bool {
	return c.Issuer != "" && c.Issuer == request.Issuer && c.Names[0] == request.Name
}

// selectBest prefers a valid certificate, then an ingress_certificate, then the requested one, and then the last to expire. It
// returns the zero value if none has a key pair.
func selectBest(covering []Certificate, request Request, now int64) Certificate {
	best := Certificate{}
	bestScore := -1
	for _, c := range covering {
		score := 0
		if c.NotAfter > now {
			score += 4
		}
		if c.Issuer == "" {
			score += 2
		}
		if isRequestedBy(c, request) {
			score++
		}
		if c.NotAfter > 0 && (score > bestScore || (score == bestScore && c.NotAfter > best.NotAfter)) {
			best = c
			bestScore = score
		}
	}
	return best
}

func setError(status *HostStatus, covering []Certificate, request Request) {
	for _, c := range covering {
		if c.Error != "" && isRequestedBy(c, request) {
			status.Error = c.Error
			status.SettingsIndex = c.SettingsIndex
		}
	}
}

// presentUploaded adds the ingress_certificates to presented, and then removes each expired certificate that shares a name with a
// valid one. Traefik ignores expiry, and prefers an exact name to a wildcard.
func presentUploaded(presented map[string]bool, certificates []Certificate, byName map[string][]Certificate, now int64) {
	for _, c := range certificates {
		if c.Issuer == "" && c.NotAfter > 0 {
			presented[c.Path] = true
		}
	}
	for _, c := range certificates {
		if c.NotAfter > now {
			continue
		}
		for _, name := range c.Names {
			for _, other := range listCovering(byName, name) {
				if other.NotAfter > now && presented[other.Path] {
					delete(presented, c.Path)
				}
			}
		}
	}
}
