package traefik

// A rank orders routers by the specificity of their host. It takes precedence over the prefix length.
type rank int

const (
	anyHostRank rank = iota
	wildcardRank
	exactRank
)

func getHostRank(host string) rank {
	switch {
	case host == AnyHost:
		return anyHostRank
	case isWildcard(host):
		return wildcardRank
	}
	return exactRank
}

// suffix distinguishes a route's routers in the dashboard and the access log.
func (r rank) suffix() string {
	return map[rank]string{anyHostRank: "_any", wildcardRank: "_wildcard"}[r]
}

// A role orders routers that have the same rank and prefix length.
type role int

const (
	// pathVariantRole matches the variants of a protected prefix. It ranks below a route whose literal prefix is such a
	// variant.
	pathVariantRole role = iota
	plainRole
	// strictRole serves a route on path-protected hosts. It ranks above the route's plainRole router for a wildcard
	// that covers them.
	strictRole
	// rootRole serves only the path "/", on path-protected hosts and for routes with exclusions.
	rootRole
	// rejectionRole ranks above every route of its rank, regardless of prefix length.
	rejectionRole
)

// lowestPriority is below every result of [computePriority].
const lowestPriority = 1

// computePriority returns the priority of a router on a shared port. It orders by rank, then prefix length, then role.
// Results are multiples of 3, which reserves priority+1 for the "_forwarded" router and priority-1 for the fail-closed
// router.
//
// Traefik selects the matching router with the highest priority. TestComputePriority_DocumentedRequests runs this
// example:
//
//	Route     Host          Prefix        Access control
//	fallback  *             /
//	tenants   *.app.test    /
//	manual    *.app.test    /docs/manual
//	docs      www.app.test  /docs
//	admin     www.app.test  /admin        password
//
//	Request                      Router                       Priority  Reason
//	other.test/docs              fallback_any                       18  no other host matches
//	a.app.test/docs              tenants_wildcard                 3873  wildcardRank is above anyHostRank
//	a.app.test/docs/manual       manual_wildcard                  4038  longer prefix in the same rank
//	www.app.test/x               tenants_wildcard_clean           3876  strictRole: the host is path-protected
//	www.app.test/                tenants_wildcard_clean_root      3879  rootRole
//	www.app.test/docs/manual     docs_clean                       7791  rank takes precedence over prefix length
//	www.app.test/Admin           admin_variant1                   7800  pathVariantRole, in admin's rank
//	www.app.test/admin           admin_clean                      7806  strictRole is above pathVariantRole
//	www.app.test/docs/..;/admin  ingress_reject_https            11562  rejectionRole is above every prefix
func computePriority(r rank, prefix string, routerRole role) int {
	const lengthCount = MaxPathPrefix + 2
	const roleCount = int(rejectionRole) + 1
	length := len(prefix)
	if routerRole == rejectionRole {
		length = lengthCount - 1
	}
	return 3 * ((int(r)*lengthCount+length)*roleCount + int(routerRole))
}
