package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// decodeRequests returns the zero value if v is invalid.
func decodeRequests(v variable) acme.Requests {
	requests := acme.Requests{}
	text, err := protocol.Decompress(v.Items[acme.RequestsItem])
	if err != nil || json.Unmarshal(text, &requests) != nil {
		return acme.Requests{}
	}
	return requests
}

// publishRequests writes the pool's requests unless they are nil, and stores the error for the status.
func publishRequests(ctx context.Context, nomad *agent, store *inputStore, requests []acme.Request) error {
	path := ""
	store.read(func(in *inputs) { path = in.settings.config.Requests })
	var err error
	if requests != nil {
		err = writeRequests(ctx, nomad, path, requests)
	}
	message := ""
	if err != nil && !errors.Is(err, errConflict) {
		message = "the pool cannot write its requests to the Nomad variable " + path + ": " + err.Error()
		nomad.log.logError(errors.New(message))
	}
	store.update(func(in *inputs) { in.requestsError = message })
	return err
}

// writeRequests does nothing if another node has just written the same. A node writes only when its own requests change and at
// each acme.RequestsRefreshInterval, so two that disagree do not overwrite each other in a loop.
func writeRequests(ctx context.Context, nomad *agent, path string, requests []acme.Request) error {
	v, err := readOptionalVariable(ctx, nomad, path)
	if err != nil {
		return err
	}
	stored := decodeRequests(v)
	now := time.Now().Unix()
	if reflect.DeepEqual(stored.Requests, requests) && now-stored.WrittenAt < acme.RequestsRefreshInterval {
		return nil
	}
	v.Items = map[string]string{acme.RequestsItem: protocol.Compress(encode(acme.Requests{Requests: requests, WrittenAt: now}))}
	_, err = writeVariable(ctx, nomad, v)
	return err
}
