package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

var (
	errConflict  = errors.New("another writer has changed the variable")
	errForbidden = errors.New("the task's policy does not allow it")
)

// readOptionalVariable returns a variable with only its path if there is none.
func readOptionalVariable(ctx context.Context, nomad *agent, path string) (variable, error) {
	v, status, err := readVariable(ctx, nomad, path)
	if status == http.StatusNotFound {
		return variable{Path: path, Items: map[string]string{}}, nil
	}
	if status == http.StatusForbidden {
		return v, errForbidden
	}
	return v, err
}

// writeVariable stores v, or deletes it if it has no items, unless its ModifyIndex has changed. It returns the new ModifyIndex.
func writeVariable(parent context.Context, nomad *agent, v variable) (uint64, error) {
	ctx, cancel := context.WithTimeout(parent, readTimeout)
	defer cancel()
	method := http.MethodPut
	if len(v.Items) == 0 {
		method = http.MethodDelete
	}
	target := fmt.Sprintf("%s/v1/var/%s?%s&cas=%d", nomad.baseURL, v.Path, nomad.parameters, v.ModifyIndex)
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(encodeObject("Items", encode(v.Items))))
	if err != nil {
		return 0, err
	}
	request.Header.Set("X-Nomad-Token", nomad.getToken())
	result, err := sendRequest(nomad.client, request)
	switch result.status {
	case http.StatusNoContent:
		return 0, nil
	case http.StatusConflict: // err quotes the response, which has the variable's items.
		return 0, errConflict
	case http.StatusForbidden:
		return 0, errForbidden
	}
	written := variable{}
	if err == nil && json.Unmarshal(result.body, &written) != nil {
		err = errors.New("the response is not a variable")
	}
	return written.ModifyIndex, err
}
