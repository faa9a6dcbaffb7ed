package plugin

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// settings are the inputs that are constant while the task runs.
type settings struct {
	config         protocol.Config
	localDirectory string
	// listenerURL is the server of [protocol.PluginService].
	listenerURL string
	// apiUser is the htpasswd line of the only user of Traefik's API on the admin port.
	apiUser             string
	fallbackCertificate keyPair
}

// inputs are the latest results of all watches and workers. A value behind a pointer or in a slice is never modified.
type inputs struct {
	settings *settings
	now      time.Time

	// variable is the last usable version of the pool's variable. variableError is set if the last read was not usable.
	variable      *routesVersion
	variableError *protocol.RoutesError
	// usersFiles has the text of each htpasswd file on disk. usersFileError is why one could not be written.
	usersFiles     map[string]string
	usersFileError string

	// backendsVersion rises with each change to the fields of this block that can affect a backend.
	backendsVersion int
	destinations    map[string]*destination
	keys            keys
	// readErrors has the error of each subject whose last read failed. The subject of a destination is its key.
	readErrors map[string]string
	// probeErrors has an entry for each probe that has completed, which is "" if it passed.
	probeErrors map[string]string
	// listeningPorts are the upstream ports that have listened. hasUpstreamListened stays true when they are removed.
	listeningPorts      map[int]bool
	hasUpstreamListened bool

	// certificatesDenied is why the empty list of certificates may be incomplete.
	certificatesDenied string
	// requestsError is why the last write of the requests for certificates failed.
	requestsError string
	// serviceLists and relays are indexed by catalog provider. serviceListsVersion rises with each new list.
	serviceLists        map[string]serviceList
	serviceListsVersion int
	relays              map[string]*relayProgress
	external            *externalSnapshot
	dynamic             dynamicProgress
	inspection          inspectionResult
}

// The subjects of the reads other than those of destinations.
const (
	leafSubject         = "the pool's leaf certificate"
	rootsSubject        = "the mesh's root certificates"
	certificatesSubject = "the job's certificates"
)

// keys are the inputs that are saved only in the secrets directory.
type keys struct {
	Leaf  leaf
	Roots []string
	// Certificates are sorted by path. They are nil until they have been read.
	Certificates []certificate
}

func newInputs(s *settings) *inputs {
	return &inputs{
		settings: s, usersFiles: map[string]string{}, destinations: map[string]*destination{}, readErrors: map[string]string{},
		probeErrors: map[string]string{}, listeningPorts: map[int]bool{}, serviceLists: map[string]serviceList{},
		relays: map[string]*relayProgress{}, external: newSnapshot(), dynamic: dynamicProgress{file: &dynamicFile{}},
	}
}

// An inputStore synchronizes access to the inputs. The functions passed to its methods must not block.
type inputStore struct {
	mu      sync.Mutex
	inputs  *inputs
	changed *wakeup
}

func (s *inputStore) read(function func(in *inputs)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	function(s.inputs)
}

// update applies edit and wakes the event loop.
func (s *inputStore) update(edit func(in *inputs)) {
	s.read(edit)
	s.changed.signal()
}

func (s *inputStore) updateKeys(edit func(k *keys)) {
	s.update(func(in *inputs) {
		edited := in.keys
		edit(&edited)
		if !reflect.DeepEqual(edited, in.keys) {
			in.keys = edited
			in.backendsVersion++
		}
	})
}

// setReadError stores the error of a subject, unless its watch has ended. An empty message clears it.
func (s *inputStore) setReadError(ctx context.Context, subject, message string) {
	s.update(func(in *inputs) {
		if ctx.Err() == nil && in.readErrors[subject] != message {
			in.readErrors[subject] = message
			if in.destinations[subject] == nil {
				in.backendsVersion++
			}
		}
	})
}

func (s *inputStore) getSnapshot() *externalSnapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inputs.external
}
