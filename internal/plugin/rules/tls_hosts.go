package rules

// MaxTLSHosts limits the hosts for which one app's tags get certificates, so that it cannot use up an issuer's limit.
const MaxTLSHosts = 100

// ListTLSHosts returns the exact hosts for which routers, which are those of one app or of the dynamic_config, terminate TLS.
func (p Policy) ListTLSHosts(routers []Router) []string {
	hosts := []string{}
	for _, r := range routers {
		hasEntryPointTLS := r.Protocol == HTTP && p.Settings.EntryPoints.HasTLS(r.EntryPoints)
		if !hasEntryPointTLS && (!r.HasTLS || r.Passthrough) {
			continue
		}
		for _, call := range r.calls {
			if call.Negated || (!call.isHost() && call.Name != "hostsni") {
				continue
			}
			for _, argument := range call.Args {
				host := NormalizeHost(argument)
				if (r.Provider == FileProvider || len(hosts) < MaxTLSHosts) && hostName.MatchString(host) && !containsString(hosts, host) {
					hosts = append(hosts, host)
				}
			}
		}
	}
	return sortedUnion(hosts, nil)
}
