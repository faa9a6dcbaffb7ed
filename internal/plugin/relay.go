package plugin

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// relayInterval is the minimum time between two blocking queries of Traefik, since it reads every app again after each.
const relayInterval = 200 * time.Millisecond

// relayProgress is a relay's part of the inputs. Unlike the other inputs, it is modified in place.
type relayProgress struct {
	// isLoaded is true once Traefik has read the entire catalog.
	isLoaded bool
	// settingsVersion is that of the snapshot from which Traefik last started to read the apps.
	settingsVersion int
	// activeReads counts the instance reads in progress, and readAt is when Traefik last got instances or new settings.
	activeReads int
	readAt      time.Time
}

// A relay is a proxy between one of Traefik's catalog providers and its agent. It holds the token and the TLS files, rewrites
// tags according to the pool's [rules.Policy], and retries instead of returning an error.
type relay struct {
	provider, prefix string
	agent            *agent
	store            *inputStore
	// namespace is empty unless the pool lists Nomad namespaces.
	namespace string

	mu sync.Mutex
	// listRequests counts Traefik's requests for the list of services.
	listRequests int
	// listVersion identifies the list from which Traefik last started to read the apps.
	listVersion int
	// renderedTags caches the results of renderTags for the policy with renderedVersion.
	renderedTags    map[string][]string
	renderedVersion int
}

func (r *relay) updateProgress(edit func(progress *relayProgress)) {
	r.store.update(func(in *inputs) { edit(in.relays[r.provider]) })
}

func (r *relay) serve(w http.ResponseWriter, request *http.Request) {
	parameters := request.URL.Query()
	index, _ := strconv.ParseUint(parameters.Get("index"), 10, 64) // Without one, the query does not block.
	parameters.Del("index")
	parameters.Del("wait")
	parameters.Del("namespace") // The agent adds its own.
	path := request.URL.EscapedPath()
	startedAt := time.Now()
	result := response{}
	if path == consulCatalogPath || path == nomadCatalogPath {
		result = r.waitForList(request.Context(), int(index))
	} else {
		result = r.forward(request.Context(), path, parameters.Encode(), index)
	}
	if index > 0 {
		time.Sleep(relayInterval - time.Since(startedAt))
	}
	w.Header().Set("X-"+r.agent.name+"-Index", strconv.FormatUint(result.index, 10))
	w.Header().Set("X-"+r.agent.name+"-LastContact", "0")
	_, _ = w.Write(result.body) // Traefik has closed the connection.
}

// waitForList returns the list of services once its version is above knownVersion. The version rises with the catalog and with
// the policy, so that Traefik reads all apps again when either changes.
func (r *relay) waitForList(ctx context.Context, knownVersion int) response {
	startsRead := knownVersion == 0 // Consul's provider watches with one request, and reads with another.
	r.mu.Lock()
	r.listRequests++
	if r.listRequests == 2 { // Traefik requests the list again only after it has read every app.
		r.updateProgress(func(progress *relayProgress) { progress.isLoaded = true })
	}
	minimumVersion := knownVersion + 1
	if r.provider != rules.ConsulProvider { // This provider polls, so each poll is held until there is a change.
		minimumVersion = r.listVersion + 1
	}
	r.mu.Unlock()

	deadline := time.Now().Add(blockingWait)
	snapshot := r.store.getSnapshot()
	for ctx.Err() == nil {
		version := snapshot.lists[r.provider].version
		if version >= minimumVersion || (version > 0 && time.Now().After(deadline)) {
			break
		}
		snapshot.waitForReplacement(blockingWait)
		snapshot = r.store.getSnapshot()
	}
	list := snapshot.lists[r.provider]
	if startsRead {
		r.mu.Lock()
		r.listVersion = list.version
		r.mu.Unlock()
		r.updateProgress(func(progress *relayProgress) {
			if progress.settingsVersion != snapshot.settingsVersion {
				progress.settingsVersion = snapshot.settingsVersion
				progress.readAt = time.Now()
			}
		})
	}
	if r.provider != rules.ConsulProvider {
		return response{index: uint64(list.version), body: list.body}
	}
	// Consul's watch ignores a response that equals the previous one, so a disabled service carries the version.
	services := decodeFields(list.body)
	services["ingress-version-"+strconv.Itoa(list.version)] = encode([]string{r.prefix + ".enable=false"})
	return response{index: uint64(list.version), body: []byte(encode(services))}
}

// forward retries until the agent responds, because after a failure Traefik would wait for up to a minute.
func (r *relay) forward(ctx context.Context, path, parameters string, index uint64) response {
	appName := parseAppName(path)
	if appName != "" {
		r.countRead(1)
		defer r.countRead(-1)
	}
	waitIndex := index
	for backoff := initialBackoff; ctx.Err() == nil; backoff = increaseBackoff(backoff) {
		result, err := r.agent.get(ctx, strings.TrimSuffix(path+"?"+parameters, "?"), waitIndex, blockingWait)
		if err == nil && appName != "" {
			body, rewriteErr := r.rewriteInstances(appName, result)
			result.body = body
			err = rewriteErr
		}
		if err == nil {
			return result
		}
		r.agent.reportError(ctx, r.store, taggedAppsSubject, err)
		waitIndex = 0
		time.Sleep(backoff)
	}
	return response{}
}

func (r *relay) countRead(delta int) {
	r.updateProgress(func(progress *relayProgress) {
		progress.activeReads += delta
		progress.readAt = time.Now()
	})
}

// parseAppName returns the service whose instances an API path lists, or "" for any other path.
func parseAppName(path string) string {
	for _, prefix := range []string{healthPath(protocol.Consul, ""), healthPath(protocol.Mesh, ""), nomadServicePath("")} {
		if strings.HasPrefix(path, prefix) {
			name, _ := url.PathUnescape(strings.TrimPrefix(path, prefix)) // The path came from EscapedPath.
			return name
		}
	}
	return ""
}

// formatMetaKey is in the meta of every Consul service that the provider registers.
const formatMetaKey = "ingress_format"

type taggedInstance struct {
	Tags []string
	Meta map[string]string
}

// rewriteInstances applies the policy to a list of instances. Consul nests each instance in the field Service.
func (r *relay) rewriteInstances(appName string, result response) ([]byte, error) {
	entries := []json.RawMessage{}
	if err := decodeList(result.body, &entries); err != nil {
		return nil, err
	}
	kept := []json.RawMessage{}
	for _, entry := range entries {
		outer := decodeFields(entry)
		text := entry
		if r.provider == rules.ConsulProvider {
			text = outer["Service"]
		}
		instance := taggedInstance{}
		if err := json.Unmarshal(text, &instance); err != nil {
			return nil, err
		}
		tags := r.renderTags(appName, instance.Tags)
		if tags == nil || instance.Meta[formatMetaKey] != "" {
			continue
		}
		fields := decodeFields(text)
		fields["Tags"] = encode(tags)
		text = encode(fields)
		if r.provider == rules.ConsulProvider {
			outer["Service"] = text
			text = encode(outer)
		}
		kept = append(kept, text)
	}
	return []byte(encode(kept)), nil
}

const maxRenderedTags = 2048

// renderTags returns an instance's tags as Traefik gets them, or nil if the instance is hidden.
func (r *relay) renderTags(appName string, tags []string) []string {
	snapshot := r.store.getSnapshot()
	key := hashTags(appName, tags)
	r.mu.Lock()
	if r.renderedTags == nil || r.renderedVersion != snapshot.policyVersion || len(r.renderedTags) > maxRenderedTags {
		r.renderedTags = map[string][]string{}
		r.renderedVersion = snapshot.policyVersion
	}
	cache := r.renderedTags
	rendered, isCached := cache[key]
	r.mu.Unlock()
	if isCached {
		return rendered
	}
	settings := snapshot.policy.Settings
	for _, catalog := range settings.Catalogs {
		if catalog.Provider != r.provider {
			continue
		}
		if app := catalog.ParseApp(appName, tags, settings.EntryPoints); !app.Hidden {
			rendered = snapshot.policy.RenderTags(app)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	cache[key] = rendered
	return rendered
}
