package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	// variableInterval is short, because an apply waits for each write.
	variableInterval = 10 * time.Millisecond
	maxChunkCount    = 256
)

var variablePathPattern = regexp.MustCompile(`^[A-Za-z0-9_~/-]+$`)

// A variableWatcher turns the versions of the pool's variable into inputs.
type variableWatcher struct {
	ctx   context.Context
	nomad *agent
	store *inputStore
	path  string
	// incompleteIndex is the last ModifyIndex at which a chunk was missing.
	incompleteIndex uint64
}

func watchVariable(ctx context.Context, nomad *agent, store *inputStore, path string) {
	w := &variableWatcher{ctx: ctx, nomad: nomad, store: store, path: path}
	q := &query{subject: "the pool's routes", path: "/v1/var/" + path, minInterval: variableInterval}
	nomad.poll(ctx, store, q, func(result response, readErr error) error {
		code, err := w.handle(result, readErr)
		if err == nil || errors.Is(err, errReadAgain) {
			return err
		}
		store.update(func(in *inputs) { in.variableError = newRoutesError(code, err.Error()) })
		if code == protocol.RoutesInvalid && w.incompleteIndex != result.index {
			logError(fmt.Errorf("rejected the variable %s: %w", path, err))
			return nil // Only a write can fix it, so the query blocks.
		}
		return err
	})
}

// handle stores the routes of one response, or returns the code and the cause of a [protocol.RoutesError].
func (w *variableWatcher) handle(result response, readErr error) (string, error) {
	if readErr != nil {
		return w.classifyError(result.status), readErr
	}
	main, err := decodeVariable(result, w.path)
	if err != nil {
		return protocol.RoutesUnavailable, err
	}
	chunkPaths := strings.Fields(main.Items[protocol.ChunksItem])
	if len(chunkPaths) > maxChunkCount {
		return protocol.RoutesInvalid, fmt.Errorf("it lists more than %d chunks", maxChunkCount)
	}
	text := main.Items[protocol.TextItem]
	for _, path := range chunkPaths {
		chunk, status, err := readVariable(w.ctx, w.nomad, path)
		if err == nil {
			text += chunk.Items[protocol.TextItem]
			continue
		}
		if strings.Contains(text, protocol.Separator) {
			break
		}
		if status != http.StatusNotFound {
			return w.classifyError(status), fmt.Errorf("chunk %s: %w", path, err)
		}
		if w.incompleteIndex != result.index { // A later write may have deleted the chunk.
			w.incompleteIndex = result.index
			return "", errReadAgain
		}
		return protocol.RoutesInvalid, fmt.Errorf("its chunk %s does not exist", path)
	}
	return protocol.RoutesInvalid, w.storeVersion(protocol.SavedVariable{ModifyTime: main.ModifyTime, Text: text})
}

func (w *variableWatcher) classifyError(status int) string {
	if status == http.StatusNotFound {
		return protocol.RoutesMissing
	}
	if status == http.StatusForbidden || status == http.StatusUnauthorized {
		return protocol.RoutesForbidden
	}
	// Nomad omits the socket if its data_dir is too long.
	if _, err := os.Stat(w.nomad.address); os.IsNotExist(err) {
		return protocol.RoutesNoSocket
	}
	return protocol.RoutesUnavailable
}

// storeVersion parses the routes only if they differ from those of the previous version.
func (w *variableWatcher) storeVersion(saved protocol.SavedVariable) error {
	var previous *routesVersion
	var s *settings
	w.store.read(func(in *inputs) {
		previous = in.variable
		s = in.settings
	})
	version := &routesVersion{saved: saved}
	routesLength := strings.Index(saved.Text, protocol.Separator) + 1
	switch {
	case previous != nil && previous.saved == saved:
		version = previous
	case previous != nil && routesLength > 0 && strings.HasPrefix(previous.saved.Text, saved.Text[:routesLength]):
		version.routes = previous.routes
	default:
		routes, err := parseVariableText(saved.Text, s)
		if err != nil {
			return err
		}
		version.routes = routes
	}
	w.store.update(func(in *inputs) {
		in.variable = version
		in.variableError = nil
	})
	return nil
}

// A variable is a Nomad variable. In a list it has no Items.
type variable struct {
	Path        string
	ModifyIndex uint64
	ModifyTime  int64
	Items       map[string]string
}

// readVariable also returns the HTTP status, which is 404 for a path that no variable can have.
func readVariable(ctx context.Context, nomad *agent, path string) (variable, int, error) {
	if !variablePathPattern.MatchString(path) {
		return variable{}, http.StatusNotFound, errors.New("invalid path")
	}
	result, err := nomad.get(ctx, "/v1/var/"+path, 0, 0)
	if err != nil {
		return variable{}, result.status, err
	}
	v, err := decodeVariable(result, path)
	return v, result.status, err
}

func decodeVariable(result response, path string) (variable, error) {
	v := variable{}
	if json.Unmarshal(result.body, &v) != nil || v.Path != path || len(v.Items) == 0 {
		return variable{}, errors.New("the response is not the requested variable")
	}
	return v, nil
}
