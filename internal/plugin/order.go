package plugin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	// ordersDirectory is in the secrets directory, and has a subdirectory for each order in progress.
	ordersDirectory = "orders"
	// orderPollInterval is how often an order's acme.json is read. Traefik does not log a success.
	orderPollInterval = 50 * time.Millisecond
	// minValidity rejects a certificate that would be due again at once, as happens if the node's clock is far ahead.
	minValidity = 10 * time.Second
)

// An order gets one certificate from a Traefik process of its own, whose ACME client does the protocol.
//
// One long-lived Traefik cannot do that. It never orders a name that it has a certificate for, renews on its own schedule, and
// repeats every failed order at each reload. Its log would also be the task's, and a DNS provider may log its credentials.
type order struct {
	name       string
	leaseUntil int64
	settings   acme.Settings
	// registration is empty if the account is not known to exist.
	registration json.RawMessage
}

// An orderResult has either a key pair or a message, which has no secret.
type orderResult struct {
	pair     keyPair
	notAfter int64
	message  string

	registration     json.RawMessage
	isAccountUnknown bool
}

// run ends the process and deletes directory before it returns.
func (o *order) run(parent context.Context, directory string) orderResult {
	defer os.RemoveAll(directory)
	timeout := time.Duration(acme.GetOrderTimeout(o.settings)) * time.Second
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	process, output, err := o.start(directory)
	if err != nil {
		return orderResult{message: "cannot start Traefik for the order: " + err.Error()}
	}
	defer output.Close()
	failures := make(chan string, 1)
	go reportFailure(output, failures)

	storagePath := filepath.Join(directory, storageFile)
	for ctx.Err() == nil && len(failures) == 0 && len(readStorage(storagePath).Certificates) == 0 {
		time.Sleep(orderPollInterval)
	}
	message := fmt.Sprintf("the order did not complete within %s", timeout)
	if parent.Err() != nil {
		message = "the issuer was stopped during the order"
	} else if len(failures) > 0 {
		message = <-failures
	}
	stored := readStorage(storagePath)
	_ = process.Kill()    // It fails if the process has exited.
	_, _ = process.Wait() // The exit status says nothing about the order.
	return o.buildResult(stored, message)
}

// start returns the process, and a pipe with its standard output and error. Yaegi has no package os/exec.
func (o *order) start(directory string) (*os.Process, *os.File, error) {
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, nil, err
	}
	for name, text := range renderOrderFiles(o, directory) {
		if err := os.WriteFile(filepath.Join(directory, name), text, 0o600); err != nil {
			return nil, nil, err
		}
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer writer.Close()
	attributes := &os.ProcAttr{Env: buildOrderEnv(o.settings, directory, os.Environ()), Files: make([]*os.File, 3)}
	attributes.Files[1] = writer
	attributes.Files[2] = writer
	process, err := os.StartProcess(executable, []string{executable, "--configFile=" + filepath.Join(directory, staticFile)}, attributes)
	if err != nil {
		return nil, nil, errors.Join(err, reader.Close())
	}
	return process, reader, nil
}

// reportFailure reads Traefik's log, and sends one message when the order has failed or the process has exited.
func reportFailure(output *os.File, failures chan string) {
	scanner := bufio.NewScanner(output)
	scanner.Buffer(make([]byte, 4096), 1<<20)
	lastError := "no error was logged"
	for scanner.Scan() {
		entry := map[string]json.RawMessage{}
		if json.Unmarshal(scanner.Bytes(), &entry) != nil || len(entry["error"]) == 0 {
			continue
		}
		lastError = decodeString(entry["error"])
		message := decodeString(entry["message"])
		if strings.HasPrefix(message, "Unable to obtain ACME certificate") || strings.HasPrefix(message, "The ACME resolve") {
			failures <- lastError
			return
		}
	}
	failures <- "Traefik exited during the order: " + lastError
}

// buildResult returns the certificate of stored if it has a usable one, and otherwise a result with message.
func (o *order) buildResult(stored resolverStorage, message string) orderResult {
	result := orderResult{}
	if uri := decodeString(decodeFields(stored.Account.Registration)["uri"]); uri != "" {
		result.registration = stored.Account.Registration
	}
	if len(stored.Certificates) == 0 {
		result.message = formatOrderError(message, o.settings)
		result.isAccountUnknown = strings.Contains(message, "urn:ietf:params:acme:error:accountDoesNotExist")
		return result
	}
	pair := keyPair{Chain: string(stored.Certificates[0].Certificate), Key: string(stored.Certificates[0].Key)}
	leaf, err := parseKeyPair(pair)
	if err != nil || !hasTag(leaf.DNSNames, o.name) {
		result.message = "the ACME server returned a certificate that does not match the key or the name"
		return result
	}
	if time.Until(leaf.NotAfter) < minValidity {
		result.message = "the ACME server returned a certificate that expires at " + leaf.NotAfter.UTC().Format(time.RFC3339)
	} else {
		result.pair = pair
		result.notAfter = leaf.NotAfter.Unix()
	}
	return result
}

// minSecretLength is the length from which a secret is redacted inside a longer word too.
const minSecretLength = 8

// formatOrderError returns Traefik's error on one line, without the preamble that repeats the name, and without secrets.
func formatOrderError(message string, s acme.Settings) string {
	secrets := []string{s.EAB.HMACKey}
	for _, env := range []map[string]string{s.Env, s.WriteOnlyEnv} {
		for _, value := range env {
			secrets = append(secrets, value, url.QueryEscape(value), url.PathEscape(value), strings.Trim(fmt.Sprintf("%q", value), `"`))
		}
	}
	redacted := protocol.Redact(message, secrets)
	for _, secret := range secrets {
		if len(secret) >= minSecretLength {
			redacted = strings.ReplaceAll(redacted, secret, "***")
		}
	}
	line := strings.Join(strings.Fields(redacted), " ")
	if index := strings.LastIndex(line, "acme: error: "); index >= 0 {
		line = line[index:]
	}
	return fmt.Sprintf("%.500s", line)
}
