package middleware_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/middleware"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// The REST provider decodes JSON as Traefik does for a provider plugin, and lets a test cause reloads.
const staticConfiguration = `
global: {checkNewVersion: false, sendAnonymousUsage: false}
log: {level: ERROR}
api: {insecure: true, debug: true}
entryPoints:
  traefik: {address: %q}
  web: {address: %q, asDefault: true, forwardedHeaders: {trustedIPs: [127.0.0.1/32]}}
experimental: {localPlugins: {%s: {moduleName: %s}}}
providers:
  providersThrottleDuration: 10ms
  rest: {insecure: true}
  file: {filename: dynamic.yml}
  consulCatalog: {exposedByDefault: false, refreshInterval: 500ms, endpoint: {address: %q}}
`

// traefikProcess is a real Traefik with the middleware plugin. Its entrypoint accepts both TLS and plaintext.
type traefikProcess struct {
	*process.Process
	adminAddress, webAddress string
	backendURL               string
	generation               int
}

// startTraefik writes files to Traefik's working directory. They must include dynamic.yml.
func startTraefik(t *testing.T, version program.Program, consulURL, backendURL string, files map[string]string) *traefikProcess {
	directory := t.TempDir()
	p := &traefikProcess{adminAddress: findFreeAddress(t), webAddress: findFreeAddress(t), backendURL: backendURL}
	static := fmt.Sprintf(staticConfiguration, p.adminAddress, p.webAddress, middleware.Name, middleware.Module, consulURL)
	for _, group := range []map[string]string{plugin.Files(), files, {"traefik.yml": static}} {
		for name, text := range group {
			fixture.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(directory, name)), 0o700))
			fixture.NoError(t, os.WriteFile(filepath.Join(directory, name), []byte(text), 0o600))
		}
	}
	logFile, err := os.Create(filepath.Join(directory, "traefik.log"))
	fixture.NoError(t, err)
	defer logFile.Close()
	cmd := exec.CommandContext(t.Context(), fixture.RequireProgram(t, version), "--configFile=traefik.yml")
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = directory, []string{}, logFile, logFile
	p.Process, err = process.Start(cmd)
	fixture.NoError(t, err)
	t.Cleanup(func() {
		p.Kill()
		log, err := os.ReadFile(logFile.Name())
		fixture.NoError(t, err)
		if t.Failed() || strings.Contains(string(log), "panic") {
			t.Errorf("Traefik's log:\n%s", log[:min(len(log), 6000)])
		}
	})
	p.waitForStatus(t, "http://"+p.adminAddress+"/api/version", "", http.StatusOK)
	return p
}

// loadRoutes replaces the REST provider's routers with a plaintext and a TLS one for each host, and waits for the reload.
func (p *traefikProcess) loadRoutes(t *testing.T, configByHost map[string]middleware.Config) {
	t.Helper()
	p.generation++
	markerHost := fmt.Sprint("generation-", p.generation)
	routers := []string{fmt.Sprintf(`"marker": {"rule": "Host(\"%s\")", "service": "backend"}`, markerHost)}
	var middlewares []string
	for host, config := range configByHost {
		encoded, err := json.Marshal(config)
		fixture.NoError(t, err)
		middlewares = append(middlewares, fmt.Sprintf(`%q: {"plugin": {%q: %s}}`, host, middleware.Name, encoded))
		fields := fmt.Sprintf(`"rule": "Host(\"%s\")", "service": "backend", "middlewares": [%[1]q]`, host)
		routers = append(routers, fmt.Sprintf(`"%s": {%s}, "%[1]s-tls": {%[2]s, "tls": {}}`, host, fields))
	}
	service := fmt.Sprintf(`"backend": {"loadBalancer": {"servers": [{"url": %q}]}}`, p.backendURL)
	body := fmt.Sprintf(`{"http": {"routers": {%s}, "middlewares": {%s}, "services": {%s}}}`,
		strings.Join(routers, ","), strings.Join(middlewares, ","), service)
	request := newRequest(t, "http://"+p.adminAddress+"/api/providers/rest", "")
	request.Method, request.Body = http.MethodPut, io.NopCloser(strings.NewReader(body))
	if result := sendRequest(request, nil); result.status != http.StatusOK {
		t.Fatalf("PUT of the configuration: %+v", result)
	}
	p.waitForStatus(t, "http://"+p.webAddress, markerHost, http.StatusOK)
}

func (p *traefikProcess) waitForStatus(t *testing.T, url, host string, expected int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		result := sendRequest(newRequest(t, url, host), nil)
		if result.status == expected {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("GET %s with host %q: %+v, expected status %d", url, host, result, expected)
		}
	}
}

func newRequest(t *testing.T, url, host string) *http.Request {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	fixture.NoError(t, err)
	request.Host = host
	return request
}

type response struct {
	status int
	header http.Header
	body   string
	err    error
}

// sendRequest uses a new connection, on which it presents certificate unless that is nil.
func sendRequest(request *http.Request, certificate *tls.Certificate) response {
	config := &tls.Config{ServerName: request.Host, InsecureSkipVerify: true} // Traefik generates its own certificate.
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, Timeout: 30 * time.Second}
	result, err := client.Do(request)
	if err != nil {
		return response{err: err}
	}
	defer result.Body.Close()
	body, err := io.ReadAll(result.Body)
	return response{status: result.StatusCode, header: result.Header, body: string(body), err: err}
}

func findFreeAddress(t *testing.T) string { return fixture.FindFreeAddress(t, 31000, 1700) }
