package plugin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sort"
	"sync"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

// An issuer is the plugin in an issuer's task. It keeps no state of its own: each decision is a function of Nomad variables, and
// each write is a check-and-set. So it can be killed at any point, and several can run at once.
type issuer struct {
	ctx    context.Context
	config acme.Config
	nomad  *agent
	files  *storage
	// store has only the errors of reads, and wakes the loop.
	store *inputStore

	// The watch of settings includes the registration.
	settings, records, requests *variableCache
	// orders counts the goroutines of orders.
	orders *sync.WaitGroup

	mu sync.Mutex
	// running is [acme.State.Running].
	running map[string]bool
	// writeError is why the last write failed.
	writeError error

	savedStatus []byte
}

func newIssuer(ctx context.Context, config *Config, files *storage) (*issuer, error) {
	nomad, err := newNomad(files.secrets, config.Namespace)
	if err != nil {
		return nil, fmt.Errorf("cannot resolve the path of Nomad's socket: %w", err)
	}
	logError(removeFile(files.statusPath))
	logError(os.RemoveAll(filepath.Join(files.secrets, ordersDirectory)))
	return &issuer{
		ctx: ctx, config: config.Issuer, nomad: nomad, files: files, running: map[string]bool{}, orders: &sync.WaitGroup{},
		store:    &inputStore{inputs: newInputs(&settings{}), changed: newWakeup()},
		settings: newVariableCache(), records: newVariableCache(), requests: newVariableCache(),
	}, nil
}

func (i *issuer) run() {
	// Nomad responds to a forbidden list with an empty one, so the watches start only once the reads are allowed.
	for backoff := initialBackoff; i.ctx.Err() == nil; backoff = increaseBackoff(backoff) {
		err := i.checkPermissions()
		if err == nil {
			break
		}
		i.saveStatus(acme.Status{}, err)
		time.Sleep(backoff)
	}
	go i.settings.watch(i.ctx, i.nomad, i.store, filepath.Dir(i.config.Settings)+"/")
	go i.records.watch(i.ctx, i.nomad, i.store, i.config.Records)
	go i.requests.watch(i.ctx, i.nomad, i.store, i.config.Requests)
	timer := time.AfterFunc(time.Hour, func() { i.store.changed.signal() })
	for i.ctx.Err() == nil {
		delay := maxBackoff
		logError(callWithRecover(func() error {
			delay = i.step()
			return nil
		}))
		timer.Reset(delay)
		time.Sleep(changedInterval)
		i.store.changed.wait()
	}
}

func (i *issuer) checkPermissions() error {
	if _, err := os.Stat(i.nomad.address); err != nil {
		return errors.New("its task has no socket for Nomad's API, which happens if the Nomad client's data_dir has over 39 characters")
	}
	for _, path := range []string{i.config.Settings, i.config.Registration, i.config.Records + "~", i.config.Requests + "~"} {
		if _, err := readOptionalVariable(i.ctx, i.nomad, path); err != nil {
			return fmt.Errorf("it cannot read the Nomad variable %s: %w", path, err)
		}
	}
	return nil
}

// step makes one decision and starts its orders. It returns the delay until the next, if nothing changes.
func (i *issuer) step() time.Duration {
	now := time.Now().Unix()
	// A finished order has stored its record, so the orders must be read before the records.
	running, writeErr := i.listRunning()
	snapshot, err := i.readSnapshot(now)
	if snapshot == nil {
		i.saveStatus(acme.Status{}, err)
		return maxBackoff
	}
	snapshot.state.Running = running
	decision := acme.Decide(snapshot.state, now)
	if err == nil {
		writeErr = errors.Join(writeErr, i.execute(snapshot, decision, now))
		err = writeErr
	}
	i.saveStatus(buildIssuerStatus(snapshot.state, decision), err)
	if err != nil {
		return maxBackoff
	}
	return time.Until(time.Unix(decision.WakeAt, 0))
}

func (i *issuer) listRunning() (map[string]bool, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	running := map[string]bool{}
	for name, isRetry := range i.running {
		running[name] = isRetry
	}
	return running, i.writeError
}

// execute claims and starts each order of decision. A conflict means that the snapshot is outdated, and a watch will report that.
func (i *issuer) execute(snapshot *issuerSnapshot, decision acme.Decision, now int64) error {
	s := snapshot.state
	for _, name := range decision.Order {
		claimed := acme.BeginAttempt(s.Records[name], s.SettingsIndex, acme.GetOrderTimeout(s.Settings), now)
		claimed.Name = name
		err := i.writeRecord(snapshot.variables[acme.FormatRecordPath(i.config.Records, name)], claimed, keyPair{})
		if errors.Is(err, errConflict) {
			continue
		}
		if err != nil {
			return err
		}
		i.mu.Lock()
		i.running[name] = claimed.FailureCount > 1
		i.mu.Unlock()
		i.orders.Add(1)
		go i.runOrder(&order{name: name, leaseUntil: claimed.LeaseUntil, settings: s.Settings, registration: snapshot.registration})
	}
	for _, name := range decision.Delete {
		path := acme.FormatRecordPath(i.config.Records, name)
		_, err := writeVariable(i.ctx, i.nomad, variable{Path: path, ModifyIndex: snapshot.variables[path].ModifyIndex})
		if err != nil && !errors.Is(err, errConflict) {
			return fmt.Errorf("it cannot delete the Nomad variable %s: %w", path, err)
		}
	}
	return nil
}

func (i *issuer) runOrder(o *order) {
	defer i.orders.Done()
	result := orderResult{message: "the order failed with an internal error"}
	logError(callWithRecover(func() error {
		result = o.run(i.ctx, filepath.Join(i.files.secrets, ordersDirectory, acme.Digest(o.name)))
		return nil
	}))
	// A certificate that is not stored would be ordered again, so this outlasts an outage of Nomad.
	for backoff := initialBackoff; ; backoff = increaseBackoff(backoff) {
		err := callWithRecover(func() error { return i.storeResult(o, result) })
		if !errors.Is(err, errConflict) {
			i.mu.Lock()
			i.writeError = err
			i.mu.Unlock()
		}
		if err == nil || i.ctx.Err() != nil {
			break
		}
		i.store.changed.signal()
		time.Sleep(backoff)
	}
	i.mu.Lock()
	delete(i.running, o.name)
	i.mu.Unlock()
	i.store.changed.signal()
}

// stop waits for the orders, which the canceled context ends, and deletes their keys.
func (i *issuer) stop() error {
	i.orders.Wait()
	return os.RemoveAll(filepath.Join(i.files.secrets, ordersDirectory))
}

func buildIssuerStatus(s acme.State, decision acme.Decision) acme.Status {
	names := []string{}
	for name := range s.Requested {
		names = append(names, name)
	}
	for name, r := range s.Records {
		if _, isRequested := s.Requested[name]; !isRequested && r.NotAfter != 0 {
			names = append(names, name)
		}
	}
	sort.Strings(names)
	status := acme.Status{SettingsIndex: s.SettingsIndex}
	for _, name := range names {
		entry := acme.NameStatus{Name: name, NotAfter: s.Records[name].NotAfter, Error: s.Records[name].Error}
		if decision.Postponed[name] != "" {
			entry.Error = decision.Postponed[name]
		}
		status.Names = append(status.Names, entry)
	}
	return status
}

func (i *issuer) saveStatus(status acme.Status, err error) {
	if err != nil {
		status.Error = truncateError(err.Error())
		status.IsForbidden = errors.Is(err, errForbidden)
		i.nomad.log.logError(fmt.Errorf("the issuer does not work: %w", err))
	}
	if text := encode(status); !bytes.Equal(text, i.savedStatus) && i.files.write(i.files.statusPath, text) == nil {
		i.savedStatus = text
	}
}
