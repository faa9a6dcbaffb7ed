package plugin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// failClosedConfig is in effect in a new allocation until the pool's default TLS options are loaded. These options are invalid
// without a CA, so Traefik serves no host that uses them.
const failClosedConfig = `{"tls":{"options":{"default":{"clientAuth":{"clientAuthType":"RequireAndVerifyClientCert"}}}}}`

// A validationRequest names the dynamic_config that the desired routes use.
type validationRequest struct {
	variable             protocol.Variable
	hasDefaultTLSOptions bool
	createdAt            time.Time
}

// dynamicProgress is the validator's part of the inputs.
type dynamicProgress struct {
	// file is what Traefik's file provider should have.
	file *dynamicFile
	// started is the last request whose version has been in file, or has failed to be read.
	started *validationRequest
	// finished is the last request whose result is known. message is then why its version is not in effect.
	finished *validationRequest
	message  string
}

// savedValidation outlasts a restart of the task, in the secrets directory.
type savedValidation struct {
	// Variable is the last validated version, and Error is why Traefik rejected it.
	Variable protocol.Variable
	Error    string
	// ValidText is the last configuration that Traefik accepted.
	ValidText string
}

// A validator passes each version of the pool's dynamic_config to Traefik's file provider. If Traefik rejects it, the last
// valid one is restored, since an error in the default TLS options would fail the handshakes of every service.
type validator struct {
	ctx                              context.Context
	nomad                            *agent
	store                            *inputStore
	api                              *traefikAPI
	savePath, logPattern, entryPoint string

	saved     savedValidation
	isUnsaved bool
	log       *limitedLog
}

func newValidator(p *Provider, secrets string, api *traefikAPI) *validator {
	v := &validator{
		ctx: p.ctx, nomad: p.nomad, store: p.store, api: api, entryPoint: p.config.AdminEntryPoint, log: &limitedLog{},
		savePath:   filepath.Join(secrets, "dynamic.json"),
		logPattern: filepath.Join(os.Getenv("NOMAD_ALLOC_DIR"), "logs", os.Getenv("NOMAD_TASK_NAME")+".std*"),
	}
	saved := savedValidation{ValidText: failClosedConfig}
	logError(readJSON(v.savePath, &saved))
	if _, err := parseDynamicFile(saved.ValidText); err != nil {
		saved = savedValidation{ValidText: failClosedConfig}
	}
	v.saved = saved
	v.setFile(v.getValidFile())
	return v
}

func (v *validator) getValidFile() *dynamicFile {
	file, err := parseDynamicFile(v.saved.ValidText)
	must(err)
	return file
}

func (v *validator) setFile(file *dynamicFile) {
	v.store.update(func(in *inputs) { in.dynamic.file = file })
}

// apply validates the version of request, unless that is already done. It returns an error if it must be called again.
func (v *validator) apply(request *validationRequest) error {
	if !request.hasDefaultTLSOptions && v.saved.ValidText == failClosedConfig {
		v.saved.ValidText = ""
		v.isUnsaved = true
		v.setFile(v.getValidFile())
	}
	if request.variable != v.saved.Variable {
		text, err := v.fetch(request)
		if err != nil {
			return err
		}
		message := v.validate(text, request)
		if v.ctx.Err() != nil {
			return v.ctx.Err()
		}
		v.saved.Variable = request.variable
		v.saved.Error = message
		if message == "" {
			v.saved.ValidText = text
		}
		v.isUnsaved = true
		v.loadValidFile()
	}
	var err error
	if v.isUnsaved {
		err = replaceFile(v.savePath, encode(v.saved))
		v.isUnsaved = err != nil
		v.log.logError(err)
	}
	v.finish(request, v.saved.Error)
	return err
}

func (v *validator) finish(request *validationRequest, message string) {
	v.store.update(func(in *inputs) {
		in.dynamic.started = request
		in.dynamic.finished = request
		in.dynamic.message = message
	})
}

// fetch returns the text of the requested version. It reports a failure once that no longer appears to be transient.
func (v *validator) fetch(request *validationRequest) (string, error) {
	path := request.variable.Path
	if path == "" {
		return "", nil
	}
	stored, status, err := readVariable(v.ctx, v.nomad, path)
	if err == nil && stored.Items[protocol.DynamicConfigItem] != "" {
		return stored.Items[protocol.DynamicConfigItem], nil
	}
	if err == nil {
		err = errors.New("it has no item " + protocol.DynamicConfigItem)
	}
	v.nomad.reportError(v.ctx, v.store, path, err)
	v.store.update(func(in *inputs) { in.dynamic.started = request })
	elapsed := time.Since(request.createdAt)
	if elapsed > loadTimeout || ((status == http.StatusForbidden || status == http.StatusNotFound) && elapsed > failedReadTimeout) {
		v.finish(request, fmt.Sprintf("the task cannot read the Nomad variable %s: %s", path, err.Error()))
	}
	return "", err
}
