package plugin

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const nomadCatalogPath = "/v1/services"

// newNomad uses the task's own API socket.
func newNomad(secrets, namespace string) (*agent, error) {
	directory, err := makeRelative(secrets)
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(directory, "api.sock")
	return &agent{
		name: "Nomad", address: socket, baseURL: "http://localhost", parameters: "namespace=" + url.QueryEscape(namespace),
		client: newClient("unix", socket, nil), log: &limitedLog{}, getToken: func() string { return readNomadToken(secrets) },
	}, nil
}

// newNamespaceAgent returns a client of the same Nomad for another namespace. It has its own connections, so that the blocking
// queries of one namespace cannot starve another's.
func newNamespaceAgent(nomad *agent, namespace string) *agent {
	return &agent{
		name: nomad.name, address: nomad.address, baseURL: nomad.baseURL, parameters: "namespace=" + url.QueryEscape(namespace),
		client: newClient("unix", nomad.address, nil), log: nomad.log, getToken: nomad.getToken,
	}
}

// makeRelative returns path relative to the working directory, since the path of a socket is limited to about 100 bytes.
func makeRelative(path string) (string, error) {
	workingDirectory, err := os.Getwd()
	if err != nil {
		return "", err
	}
	if workingDirectory, err = filepath.EvalSymlinks(workingDirectory); err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	return filepath.Rel(workingDirectory, resolved)
}

// readNomadToken prefers the file, which Nomad can renew while the task runs.
func readNomadToken(secrets string) string {
	token, err := os.ReadFile(filepath.Join(secrets, "nomad_token"))
	if err != nil || len(token) == 0 {
		return os.Getenv("NOMAD_TOKEN")
	}
	return strings.TrimSpace(string(token))
}

func nomadServicePath(name string) string { return "/v1/service/" + url.PathEscape(name) }

type registration struct {
	ServiceName, Address string
	Port                 int
	Tags                 []string
}

// parseRegistrations returns the instances of a service in Nomad's registry, which has no health information.
func parseRegistrations(body []byte, s protocol.Share) (instanceList, error) {
	entries := []registration{}
	if err := decodeList(body, &entries); err != nil {
		return instanceList{}, err
	}
	list := instanceList{registeredCount: len(entries)}
	for _, e := range entries {
		if e.ServiceName == "" {
			return instanceList{}, errors.New("the response has an instance without a service")
		}
		if hasTag(e.Tags, s.Tag) {
			list.instances = appendInstance(list.instances, e.Address, selectPort(s, e.Port), "")
		}
	}
	return list, nil
}
