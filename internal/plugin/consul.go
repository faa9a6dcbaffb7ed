package plugin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	consulName        = "Consul"
	consulCatalogPath = "/v1/catalog/services"
)

// newConsul reads the variables that Nomad gives a Connect-native task.
func newConsul(secrets string) (*agent, error) {
	env, err := loadConsulEnvironment(secrets)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := loadConsulTLS(secrets, env)
	if err != nil {
		return nil, err
	}
	network, address, base := parseConsulAddress(env["CONSUL_HTTP_ADDR"], env["CONSUL_HTTP_SSL"])
	return &agent{
		name: consulName, address: address, baseURL: base, parameters: "stale", client: newClient(network, address, tlsConfig),
		log:      &limitedLog{},
		getToken: func() string { return strings.TrimSpace(env["CONSUL_HTTP_TOKEN"]) },
	}, nil
}

// parseConsulAddress returns the network and the address to dial, and the base URL.
func parseConsulAddress(address, ssl string) (string, string, string) {
	if strings.HasPrefix(address, "unix://") {
		return "unix", strings.TrimPrefix(address, "unix://"), "http://localhost"
	}
	scheme := "http://"
	port := "80"
	if on, _ := strconv.ParseBool(ssl); on || strings.HasPrefix(address, "https://") {
		scheme = "https://"
		port = "443"
	}
	address = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(address, "http://"), "https://"), "/")
	if _, _, err := net.SplitHostPort(address); err != nil {
		address += ":" + port
	}
	return "tcp", address, scheme + address
}

func loadConsulTLS(secrets string, env map[string]string) (*tls.Config, error) {
	verify, err := strconv.ParseBool(env["CONSUL_HTTP_SSL_VERIFY"])
	config := &tls.Config{ServerName: env["CONSUL_TLS_SERVER_NAME"], InsecureSkipVerify: err == nil && !verify}
	if path := resolveSecretPath(secrets, env["CONSUL_CACERT"]); path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s has no certificate", path)
		}
	}
	if path := resolveSecretPath(secrets, env["CONSUL_CLIENT_CERT"]); path != "" {
		pair, err := tls.LoadX509KeyPair(path, resolveSecretPath(secrets, env["CONSUL_CLIENT_KEY"]))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// resolveSecretPath corrects the path of a TLS file, which Nomad prefixes with /secrets even if the task has no chroot.
func resolveSecretPath(secrets, path string) string {
	if strings.HasPrefix(path, "/secrets/") {
		return filepath.Join(secrets, strings.TrimPrefix(path, "/secrets/"))
	}
	return path
}

func catalogPath(a *agent) string {
	if a.name == consulName {
		return consulCatalogPath
	}
	return nomadCatalogPath
}

func healthPath(discovery, name string) string {
	if discovery == protocol.Mesh {
		return "/v1/health/connect/" + url.PathEscape(name)
	}
	return "/v1/health/service/" + url.PathEscape(name)
}

type healthEntry struct {
	Node    healthNode
	Service healthService
	Checks  []healthCheck
}

type healthNode struct{ Node, Address string }

type healthService struct {
	Service, Address string
	Port             int
	Tags             []string
	Weights          healthWeights
}

type healthWeights struct{ Passing, Warning int }

type healthCheck struct{ Node, CheckID, Name, ServiceName, Status string }

// parseHealth reads the instances of a service, or for the mesh their proxies.
func parseHealth(body []byte, s protocol.Share) (instanceList, error) {
	entries := []healthEntry{}
	if err := decodeList(body, &entries); err != nil {
		return instanceList{}, err
	}
	list := instanceList{registeredCount: len(entries), checkOwners: listServiceOwners(s.Name)}
	for _, e := range entries {
		if e.Node.Node == "" || e.Service.Service == "" {
			return instanceList{}, errors.New("the response has an instance without a node or a service")
		}
		list.checkOwners = append(list.checkOwners, formatNodeOwner(e.Node.Node), formatServiceOwner(e.Service.Service))
		host := e.Service.Address
		if host == "" {
			host = e.Node.Address
		}
		if hasTag(e.Service.Tags, s.Tag) {
			list.instances = appendInstance(list.instances, host, selectPort(s, e.Service.Port), describeFailingCheck(e))
		}
	}
	return list, nil
}

// describeFailingCheck returns "" for a healthy instance.
func describeFailingCheck(e healthEntry) string {
	for _, c := range e.Checks {
		if protocol.IsCheckFailing(c.Status, e.Service.Weights.Passing, e.Service.Weights.Warning) {
			return fmt.Sprintf("its Consul check %.200q has the status %s", c.Name, c.Status)
		}
	}
	return ""
}

// hasTag is true for an empty tag.
func hasTag(tags []string, tag string) bool {
	for _, candidate := range tags {
		if candidate == tag {
			return true
		}
	}
	return tag == ""
}

// appendInstance skips an instance with an invalid address, for which Traefik would reject the entire service.
func appendInstance(instances []protocol.InstanceStatus, host string, port int, healthError string) []protocol.InstanceStatus {
	address := net.JoinHostPort(host, strconv.Itoa(port))
	parsed, err := url.Parse("http://" + address)
	if err != nil || parsed.Host != address || host == "" || port <= 0 {
		return instances
	}
	return append(instances, protocol.InstanceStatus{Address: address, Error: healthError})
}

// checkVisible returns an error if ACLs hide a service's instances. Consul then returns an empty list, and sets the header
// only for a non-blocking read of the service itself.
func checkVisible(ctx context.Context, consul *agent, name string) error {
	result, err := consul.get(ctx, healthPath(protocol.Consul, name), 0, 0)
	if err == nil && result.header.Get("X-Consul-Results-Filtered-By-ACLs") == "true" {
		return errors.New("the task's token may not read its instances")
	}
	if err != nil || consul.getToken() != "" {
		return err
	}
	// Consul omits the header if a request has no token. Its own service always has an instance.
	result, err = consul.get(ctx, healthPath(protocol.Consul, "consul"), 0, 0)
	if err == nil && strings.TrimSpace(string(result.body)) == "[]" {
		return errors.New("Consul has ACLs, and the task has no token") //nolint:staticcheck // Consul is a name.
	}
	return err
}

func formatServiceOwner(name string) string { return "service/" + name }

func formatNodeOwner(name string) string { return "node/" + name }

func listServiceOwners(name string) []string {
	return []string{formatServiceOwner(name), formatServiceOwner(name + "-sidecar-proxy")}
}

// watchCheckState schedules a read of the destinations whose checks enter or leave checkState.
func watchCheckState(ctx context.Context, w *destinationWatcher, checkState string) {
	previous := map[string]string{}
	q := &query{subject: "the " + checkState + " checks", path: "/v1/health/state/" + checkState}
	w.agent.watch(ctx, w.store, q, func(result response) error {
		current, err := parseCheckOwners(result.body)
		if err != nil {
			return err
		}
		if changed := findChangedOwners(previous, current); len(changed) > 0 {
			w.enqueueByOwner(changed)
		}
		previous = current
		return nil
	})
}

// parseCheckOwners returns the owner of each check.
func parseCheckOwners(body []byte) (map[string]string, error) {
	checks := []healthCheck{}
	if err := decodeList(body, &checks); err != nil {
		return nil, err
	}
	owners := map[string]string{}
	for _, c := range checks {
		owner := formatServiceOwner(c.ServiceName)
		if c.ServiceName == "" {
			owner = formatNodeOwner(c.Node)
		}
		owners[c.Node+"/"+c.CheckID] = owner
	}
	return owners, nil
}

func findChangedOwners(previous, current map[string]string) map[string]bool {
	changed := map[string]bool{}
	for check, owner := range previous {
		if current[check] != owner {
			changed[owner] = true
		}
	}
	for check, owner := range current {
		if previous[check] != owner {
			changed[owner] = true
		}
	}
	return changed
}
