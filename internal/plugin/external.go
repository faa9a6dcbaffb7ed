package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"sort"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

const (
	// namedHostsFile keeps the hosts of tagged apps across a restart, so that wildcards need not wait for the catalogs.
	namedHostsFile    = "named-hosts.json"
	taggedAppsSubject = "the tagged apps"
)

// A serviceList is a catalog's list of services.
type serviceList struct {
	// body is the agent's response, and index its index.
	body  []byte
	index uint64
	// tags has the tags of each service's instances.
	tags map[string][]string
	// version is 0 until the list can be served to Traefik.
	version int
}

// namedHosts are the hosts that routers name in Host matchers.
type namedHosts struct {
	All []string
	// Protected are those of routers with access control.
	Protected []string
	// TLS are those for which a router terminates TLS, on any entrypoint.
	TLS []string
}

// An externalSnapshot is an immutable view of the external routers.
type externalSnapshot struct {
	// policyVersion rises with each change to policy, and settingsVersion with each change to its Settings.
	policyVersion, settingsVersion int
	// routes and serviceListsVersion are those of the request.
	routes              *routeSet
	serviceListsVersion int
	// writtenFile is the source of the file on disk, whose text last changed at writtenAt.
	writtenFile *dynamicFile
	writtenAt   time.Time

	policy rules.Policy
	lists  map[string]serviceList
	// hosts is indexed by "<provider>/<app>". It is incomplete unless hostsKnown is true.
	hosts      map[string]namedHosts
	hostsKnown bool

	// replaced is canceled when the next snapshot exists.
	replaced     context.Context
	markReplaced context.CancelFunc
}

func newSnapshot() *externalSnapshot {
	ctx, cancel := context.WithCancel(context.Background())
	return &externalSnapshot{
		lists: map[string]serviceList{}, hosts: map[string]namedHosts{}, writtenFile: &dynamicFile{}, replaced: ctx, markReplaced: cancel,
	}
}

func (s *externalSnapshot) waitForReplacement(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(s.replaced, timeout)
	defer cancel()
	<-ctx.Done()
}

// An externalRequest has the sources of a snapshot. Without routes, it renders only the file.
type externalRequest struct {
	routes              *routeSet
	file                *dynamicFile
	serviceListsVersion int
}

// An externalParser computes snapshots, and writes the file of Traefik's file provider, which depends on their policy. It runs
// in a worker, so that no tag delays the event loop.
type externalParser struct {
	store                *inputStore
	hostsPath, filePath  string
	savedHosts, fileText []byte
	// parsedApps caches the apps by hashTags. The catalogs and entrypoints do not change while the task runs.
	parsedApps map[string]rules.App
	log        *limitedLog
}

// newExternalParser restores the saved hosts. It must be called before any other goroutine uses store.
func newExternalParser(store *inputStore, files *storage) *externalParser {
	hostsPath := filepath.Join(files.local, namedHostsFile)
	saved := map[string]namedHosts{}
	err := readJSON(hostsPath, &saved)
	logError(err)
	if _, statErr := os.Stat(hostsPath); err == nil && statErr == nil {
		store.inputs.external.hosts = saved
		store.inputs.external.hostsKnown = true
	}
	return &externalParser{store: store, hostsPath: hostsPath, filePath: filepath.Join(files.secrets, protocol.DynamicConfigFile),
		log: files.log}
}

type namespaceListing struct{ Services []registration }

// watchServiceList watches the list of services of a relay's catalog until ctx ends.
func watchServiceList(ctx context.Context, r *relay) {
	r.agent.watch(ctx, r.store, &query{subject: taggedAppsSubject, path: catalogPath(r.agent)}, func(result response) error {
		tags := map[string][]string{}
		namespaces := []namespaceListing{}
		var err error
		if r.provider != rules.ConsulProvider {
			err = decodeList(result.body, &namespaces)
		} else {
			err = json.Unmarshal(result.body, &tags)
		}
		if err != nil {
			return err
		}
		for _, namespace := range namespaces {
			for _, s := range namespace.Services {
				tags[s.ServiceName] = s.Tags
			}
		}
		r.store.update(func(in *inputs) {
			setServiceList(in, r.provider, serviceList{body: result.body, index: result.index, tags: tags})
		})
		return nil
	})
}

// setServiceList replaces the map, because the parser reads it without the lock.
func setServiceList(in *inputs, provider string, list serviceList) {
	if previous := in.serviceLists[provider]; previous.body != nil && previous.index == list.index {
		return
	}
	lists := map[string]serviceList{}
	for name, other := range in.serviceLists {
		lists[name] = other
	}
	lists[provider] = list
	in.serviceLists = lists
	in.serviceListsVersion++
}

// hashTags does not depend on the order of tags, which Consul varies in its list of services.
func hashTags(appName string, tags []string) string {
	sorted := append([]string{}, tags...)
	sort.Strings(sorted)
	return digest(appName + "\x00" + strings.Join(sorted, "\x00"))
}

// parse stores a new snapshot. It does so even if it returns an error for a file that it cannot write.
func (e *externalParser) parse(request externalRequest, lists map[string]serviceList) error {
	settings := rules.Settings{}
	if request.routes != noRoutes && request.routes.spec.External != nil {
		settings = request.routes.spec.External.Settings
	}
	file, err := rules.ParseFile(request.file.text, settings.EntryPoints)
	if err != nil {
		return err
	}
	previous := e.store.getSnapshot()
	next := newSnapshot()
	next.routes = request.routes
	next.serviceListsVersion = request.serviceListsVersion
	next.settingsVersion = previous.settingsVersion
	if !reflect.DeepEqual(settings, previous.policy.Settings) {
		next.settingsVersion++
	}
	keys, apps := e.parseApps(settings, lists)
	next.policy = rules.NewPolicy(settings, file, apps)
	next.policyVersion = previous.policyVersion
	if !reflect.DeepEqual(next.policy, previous.policy) {
		next.policyVersion++
	}
	for index, app := range apps {
		addNamedHosts(next, keys[index], app.Routers)
	}
	addNamedHosts(next, rules.FileProvider+"/", file.Routers)
	carryOver(previous, next, lists)
	next.writtenFile = previous.writtenFile
	next.writtenAt = previous.writtenAt
	err = errors.Join(e.saveHosts(next), e.writeFile(next, request.file, file))
	e.log.logError(err)
	e.store.update(func(in *inputs) { in.external = next })
	previous.markReplaced()
	return err
}

func (e *externalParser) saveHosts(snapshot *externalSnapshot) error {
	text := encode(snapshot.hosts)
	if !snapshot.hostsKnown || len(snapshot.lists) == 0 || bytes.Equal(text, e.savedHosts) {
		return nil
	}
	err := replaceFile(e.hostsPath, text)
	if err == nil {
		e.savedHosts = text
	}
	return err
}

// writeFile renders source, whose parsed form is file, with the snapshot's policy.
func (e *externalParser) writeFile(snapshot *externalSnapshot, source *dynamicFile, file rules.File) error {
	text, err := snapshot.policy.RenderFile(file, source.validationRouters)
	if err != nil {
		return err
	}
	if !bytes.Equal(text, e.fileText) {
		if err := replaceFile(e.filePath, text); err != nil {
			return err
		}
		e.fileText = text
		snapshot.writtenAt = time.Now()
	}
	snapshot.writtenFile = source
	return nil
}

// parseApps returns the exposed apps of all catalogs in a stable order, with their keys in [externalSnapshot.hosts].
func (e *externalParser) parseApps(settings rules.Settings, lists map[string]serviceList) ([]string, []rules.App) {
	keys := []string{}
	apps := []rules.App{}
	parsed := map[string]rules.App{}
	for _, catalog := range settings.Catalogs {
		tagsByApp := lists[catalog.Provider].tags
		names := []string{}
		for name := range tagsByApp {
			names = append(names, name)
		}
		sort.Strings(names)
		for _, name := range names {
			key := catalog.Provider + "/" + name
			hash := hashTags(key, tagsByApp[name])
			app, isCached := e.parsedApps[hash]
			if !isCached && catalog.Exposes(tagsByApp[name]) {
				app = catalog.ParseApp(name, tagsByApp[name], settings.EntryPoints)
			}
			parsed[hash] = app
			if len(app.Routers) > 0 {
				keys = append(keys, key)
				apps = append(apps, app)
			}
		}
	}
	e.parsedApps = parsed
	return keys, apps
}

func addNamedHosts(snapshot *externalSnapshot, key string, routers []rules.Router) {
	all, protected := snapshot.policy.ListNamedHosts(routers)
	tlsHosts := snapshot.policy.ListTLSHosts(routers)
	if len(all) > 0 || len(tlsHosts) > 0 {
		snapshot.hosts[key] = namedHosts{All: all, Protected: protected, TLS: tlsHosts}
	}
}

// carryOver completes next with the versions of the lists, and with the hosts of previous that must stay excluded from wildcards.
func carryOver(previous, next *externalSnapshot, lists map[string]serviceList) {
	hasAllLists := next.routes != noRoutes
	for _, catalog := range next.policy.Settings.Catalogs {
		list, isRead := lists[catalog.Provider]
		hasAllLists = hasAllLists && isRead
		if !isRead {
			continue
		}
		previousList := previous.lists[catalog.Provider]
		list.version = previousList.version
		if previousList.version == 0 || list.index != previousList.index || next.policyVersion != previous.policyVersion {
			list.version++
		}
		next.lists[catalog.Provider] = list
	}
	next.hostsKnown = previous.hostsKnown || hasAllLists
	for key, hosts := range previous.hosts {
		provider, app, _ := strings.Cut(key, "/")
		list, isRead := next.lists[provider]
		_, isListed := list.tags[app]
		// When a deregistered app returns, a wildcard service could reach it before its routers are back. Nomad gives a sidecar
		// the tags of its app.
		if provider != rules.FileProvider && (!isRead || (!isListed && isDestination(next.routes, app))) {
			next.hosts[key] = hosts
		}
	}
}

func isDestination(routes *routeSet, app string) bool {
	for _, share := range routes.shares {
		if share.Name == app || share.Name+"-sidecar-proxy" == app {
			return true
		}
	}
	return false
}
