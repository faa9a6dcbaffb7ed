package plugin

import (
	"context"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	apiUserName = "plugin"
	// The API's router matches only a request whose revisionHeader is the loaded revision, or anyRevision.
	revisionHeader = "X-Ingress-Revision"
	anyRevision    = "any"
)

// An inspectionRequest asks whether Traefik has loaded a revision, and which of its routers it rejects.
type inspectionRequest struct {
	revision int
	// isFinal is true if the external routers have settled, at settledAt and for validation, so that the errors can be reported.
	isFinal    bool
	settledAt  time.Time
	validation *validationRequest
	// file has the values to redact.
	file *dynamicFile
}

type inspectionResult struct {
	// request is the last one that succeeded.
	request        *inspectionRequest
	loadedRevision int
	routerErrors   []protocol.RouterError
	// message is the error of the last failed attempt.
	message string
}

// A traefikAPI is a client of Traefik's API on the admin port.
type traefikAPI struct {
	client             *http.Client
	provider, password string
}

type routerStatus struct {
	Name, Status string
	Error        []string
}

func newTraefikAPI(adminAddress, provider string) (*traefikAPI, error) {
	secret := make([]byte, 16)
	if _, err := rand.Read(secret); err != nil {
		return nil, err
	}
	return &traefikAPI{client: newClient("tcp", adminAddress, nil), provider: provider, password: hex.EncodeToString(secret)}, nil
}

// formatUser returns an htpasswd line. The dashboard shows it, but the password is too long to be recovered from its hash.
func (a *traefikAPI) formatUser() string {
	hash := sha1.New()
	hash.Write([]byte(a.password))
	return apiUserName + ":{SHA}" + base64.StdEncoding.EncodeToString(hash.Sum(nil))
}

// inspect stores the result of request. It returns an error until Traefik has loaded the revision.
func (a *traefikAPI) inspect(ctx context.Context, store *inputStore, request *inspectionRequest) error {
	routers, err := a.listRouters(ctx, "status=disabled", strconv.Itoa(request.revision), a.provider)
	if err != nil {
		store.read(func(in *inputs) { in.inspection.message = err.Error() })
		return err
	}
	result := inspectionResult{request: request, loadedRevision: request.revision}
	redacted := map[string]string{}
	for _, router := range routers {
		message := strings.Join(router.Error, ", ")
		if redacted[message] == "" {
			redacted[message] = truncateError(request.file.redact(message))
		}
		result.routerErrors = append(result.routerErrors, protocol.RouterError{Router: router.Name, Message: redacted[message]})
	}
	store.update(func(in *inputs) { in.inspection = result })
	return nil
}

// listRouters returns the HTTP and then the TCP routers of provider that match filter. Their names have no provider suffix.
func (a *traefikAPI) listRouters(ctx context.Context, filter, revision, provider string) ([]routerStatus, error) {
	var matching []routerStatus
	for _, kind := range []string{"http", "tcp"} {
		routers := []routerStatus{}
		if err := a.get(ctx, "/api/"+kind+"/routers?per_page=100000&"+filter, revision, &routers); err != nil {
			return nil, err
		}
		for _, router := range routers {
			if name := strings.TrimSuffix(router.Name, "@"+provider); name != router.Name {
				matching = append(matching, routerStatus{Name: name, Status: router.Status, Error: router.Error})
			}
		}
	}
	return matching, nil
}

func (a *traefikAPI) get(parent context.Context, path, revision string, target any) error {
	ctx, cancel := context.WithTimeout(parent, readTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil)
	if err != nil {
		return err
	}
	request.SetBasicAuth(apiUserName, a.password)
	request.Header.Set(revisionHeader, revision)
	result, err := sendRequest(a.client, request)
	if err != nil {
		return err
	}
	return json.Unmarshal(result.body, target)
}
