package plugin

import (
	"context"
	"errors"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

var keyAuthorizationPattern = regexp.MustCompile(`^` + protocol.ChallengePath + protocol.TokenPattern + `\.[A-Za-z0-9_-]{43}$`)

// serveListener is the server of [protocol.PluginService]. It responds to the liveness check and to ACME challenges.
func serveListener(w http.ResponseWriter, request *http.Request) {
	path := request.URL.Path
	if keyAuthorizationPattern.MatchString(path) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = w.Write([]byte(strings.TrimPrefix(path, protocol.ChallengePath))) // It fails only if the client has disconnected.
	} else if path != protocol.AlivePath {
		http.NotFound(w, request)
	}
}

func listen(ctx context.Context, network, address string) (net.Listener, error) {
	config := &net.ListenConfig{}
	return config.Listen(ctx, network, address)
}

func serveHTTP(listener net.Listener, handler func(w http.ResponseWriter, request *http.Request)) {
	server := &http.Server{Handler: http.HandlerFunc(handler), ReadHeaderTimeout: readTimeout}
	if err := server.Serve(listener); !errors.Is(err, net.ErrClosed) {
		logError(err)
	}
}
