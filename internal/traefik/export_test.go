package traefik

// MatchRoute returns the route that serves host and the cleaned path.
func MatchRoute(routes []Route, host, path string) (Route, bool) {
	return newHostIndex(routes).matchRoute(NormalizeHost(host), path)
}
