package plugin_test

import (
	"cmp"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// A modelRequest is sent over HTTPS, with its host as the server name.
type modelRequest struct {
	host, path     string
	hasCertificate bool
}

// A modelRouter is a router on the HTTPS port of a model of Traefik 3.7.
type modelRouter struct {
	EntryPoints, Middlewares []string
	Rule, Service            string
	Priority                 int
	TLS                      struct{ Options string }
}

func decodeRouters(encoded map[string]json.RawMessage) (routers []modelRouter, err error) {
	for _, text := range encoded {
		var r modelRouter
		if err := json.Unmarshal(text, &r); err != nil {
			return nil, err
		}
		routers = append(routers, r)
	}
	return routers, nil
}

// evaluateRule is independent of the product's rule parsers.
func evaluateRule(rule string, request modelRequest) bool {
	root, err := parser.ParseExpr(rule)
	if err != nil {
		panic(err)
	}
	return evaluateExpression(root, request)
}

func evaluateExpression(node ast.Expr, request modelRequest) bool {
	switch node := node.(type) {
	case *ast.ParenExpr:
		return evaluateExpression(node.X, request)
	case *ast.UnaryExpr:
		return !evaluateExpression(node.X, request)
	case *ast.BinaryExpr:
		if node.Op == token.LAND {
			return evaluateExpression(node.X, request) && evaluateExpression(node.Y, request)
		}
		return evaluateExpression(node.X, request) || evaluateExpression(node.Y, request)
	case *ast.CallExpr:
		name, _ := node.Fun.(*ast.Ident)
		literal, _ := node.Args[0].(*ast.BasicLit)
		argument, _ := strconv.Unquote(literal.Value)
		return evaluateCall(name.Name, argument, request)
	}
	panic("unexpected expression")
}

func evaluateCall(name, argument string, request modelRequest) bool {
	switch name {
	case "Host", "HostSNI":
		return argument == request.host || argument == rules.ParentWildcard(request.host) || argument == "*"
	case "HostRegexp", "HostSNIRegexp":
		isMatch, _ := regexp.MatchString(argument, request.host) // The template for Traefik 2 matches nothing.
		return isMatch
	case "Path":
		return request.path == argument
	case "PathPrefix":
		return strings.HasPrefix(request.path, argument)
	case "PathRegexp":
		return regexp.MustCompile(argument).MatchString(request.path)
	}
	return name == "Method" && argument == "GET"
}

func findRouter(routers []modelRouter, request modelRequest) (modelRouter, bool) {
	matching := slices.DeleteFunc(slices.Clone(routers), func(r modelRouter) bool {
		return !slices.Contains(r.EntryPoints, "websecure") || !evaluateRule(r.Rule, request)
	})
	if len(matching) == 0 {
		return modelRouter{}, false
	}
	return slices.MaxFunc(matching, func(a, b modelRouter) int {
		return cmp.Or(a.Priority, len(a.Rule)) - cmp.Or(b.Priority, len(b.Rule))
	}), true
}

var hostArgument = regexp.MustCompile("\\bHost\\([`\"]([^`\"]+)")

// routeInModel returns the service that a request reaches, or "" if it is denied or not found.
func routeInModel(httpRouters, tcpRouters []modelRouter, request modelRequest) string {
	// Every Host argument that covers the server name claims the handshake. Conflicting TLS options give the default ones.
	options := map[string]bool{}
	for _, r := range httpRouters {
		for _, match := range hostArgument.FindAllStringSubmatch(r.Rule, -1) {
			if slices.Contains(r.EntryPoints, "websecure") && evaluateCall("Host", match[1], request) {
				options[cmp.Or(r.TLS.Options, rules.DefaultTLSOptions)] = true
			}
		}
	}
	r, isFound := findRouter(tcpRouters, request)
	usesMTLS := r.TLS.Options == mtls
	if len(options) > 0 || !isFound {
		r, _ = findRouter(httpRouters, request)
		usesMTLS = len(options) == 1 && options[mtls]
	}
	isDenied := usesMTLS && !request.hasCertificate || slices.ContainsFunc(r.Middlewares, func(name string) bool {
		return name == login || strings.HasSuffix(name, "_allow") || name == rules.TLSCheckName(mtls) && !usesMTLS
	})
	if isDenied || strings.HasPrefix(r.Service, "ingress_") || r.Service == "noop@internal" {
		return ""
	}
	return r.Service
}
