package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

// A cachedVariable is one version of a variable of an issuer, decoded by its items. It is immutable.
type cachedVariable struct {
	variable variable
	record   acme.Record
	requests acme.Requests
}

// A variableCache has the variables below a prefix.
type variableCache struct {
	mu     sync.Mutex
	byPath map[string]*cachedVariable
	isRead bool
}

func newVariableCache() *variableCache { return &variableCache{byPath: map[string]*cachedVariable{}} }

// decodeRecord returns the zero value if v has no valid record. A record whose key pair is invalid is due at once.
func decodeRecord(v variable) acme.Record {
	r := acme.Record{}
	if json.Unmarshal([]byte(v.Items[acme.RecordItem]), &r) != nil {
		return acme.Record{}
	}
	if _, err := parseKeyPair(keyPair{Chain: v.Items[acme.ChainItem], Key: v.Items[acme.KeyItem]}); err != nil {
		r.NotAfter = 0
		r.RenewAt = 0
	}
	return r
}

// put stores v unless the cache has a later version.
func (c *variableCache) put(v variable) {
	decoded := &cachedVariable{variable: v, record: decodeRecord(v), requests: decodeRequests(v)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if existing := c.byPath[v.Path]; existing == nil || existing.variable.ModifyIndex < v.ModifyIndex {
		c.byPath[v.Path] = decoded
	}
}

// list returns a copy of the cache, or nil if it has not been read.
func (c *variableCache) list() map[string]*cachedVariable {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isRead {
		return nil
	}
	copied := map[string]*cachedVariable{}
	for path, cached := range c.byPath {
		copied[path] = cached
	}
	return copied
}

// watch keeps the cache current until ctx ends. It reads each variable whose index is not the listed one.
func (c *variableCache) watch(ctx context.Context, nomad *agent, store *inputStore, prefix string) {
	nomad.watch(ctx, store, &query{subject: prefix, path: variableListPath(prefix)}, func(result response) error {
		listed := []variable{}
		if err := decodeList(result.body, &listed); err != nil {
			return err
		}
		indexes := map[string]uint64{}
		for _, v := range listed {
			indexes[v.Path] = v.ModifyIndex
		}
		cached := c.list()
		for path := range cached {
			if _, isListed := indexes[path]; !isListed {
				indexes[path] = 0
			}
		}
		for path, index := range indexes {
			if old := cached[path]; old == nil || old.variable.ModifyIndex != index {
				if err := c.reload(ctx, nomad, path, old); err != nil {
					return err
				}
			}
		}
		c.mu.Lock()
		c.isRead = true
		c.mu.Unlock()
		store.changed.signal()
		return nil
	})
}

// reload replaces old, which may be nil, with the current version. Its index is lower after the restore of a snapshot.
func (c *variableCache) reload(ctx context.Context, nomad *agent, path string, old *cachedVariable) error {
	v, err := readOptionalVariable(ctx, nomad, path)
	if err != nil {
		return err
	}
	if old != nil && v.ModifyIndex < old.variable.ModifyIndex {
		c.mu.Lock()
		if c.byPath[path] == old {
			delete(c.byPath, path)
		}
		c.mu.Unlock()
	}
	if v.ModifyIndex != 0 {
		c.put(v)
	}
	return nil
}

// An issuerSnapshot is the input of one decision.
type issuerSnapshot struct {
	state acme.State
	// variables has those of the records, by path.
	variables    map[string]variable
	registration json.RawMessage
}

// readSnapshot returns nil until every variable has been read. It returns an error too while the snapshot may be outdated.
func (i *issuer) readSnapshot(now int64) (*issuerSnapshot, error) {
	var readErr error
	i.store.read(func(in *inputs) {
		for prefix, message := range in.readErrors {
			if message != "" {
				readErr = fmt.Errorf("it cannot read the variables below %s from %s", prefix, message)
			}
		}
	})
	private := i.settings.list()
	records := i.records.list()
	requests := i.requests.list()
	if private == nil || records == nil || requests == nil {
		return nil, readErr
	}
	s := acme.State{Records: map[string]acme.Record{}}
	stored := private[i.config.Settings]
	if stored == nil || json.Unmarshal([]byte(stored.variable.Items[acme.SettingsItem]), &s.Settings) != nil {
		return nil, errors.New("it cannot list the Nomad variable " + i.config.Settings + ", or that is missing or invalid")
	}
	s.SettingsIndex = stored.variable.ModifyIndex
	snapshot := &issuerSnapshot{variables: map[string]variable{}}
	if cached := private[i.config.Registration]; cached != nil && cached.variable.Items[accountItem] == identifyAccount(s.Settings) {
		snapshot.registration = json.RawMessage(cached.variable.Items[registrationItem])
		s.IsRegistered = true
	}
	for path, cached := range records {
		snapshot.variables[path] = cached.variable
		if path == acme.FormatRecordPath(i.config.Records, cached.record.Name) {
			s.Records[cached.record.Name] = cached.record
		}
	}
	pools := []acme.Requests{}
	for _, cached := range requests {
		pools = append(pools, cached.requests)
	}
	s.Requested = acme.MergeRequests(s.Settings.Issuer, pools, now)
	snapshot.state = s
	return snapshot, readErr
}

// The items of the variable at [acme.Config.Registration].
const (
	// accountItem has the result of [identifyAccount]. registrationItem has that account's Registration from acme.json.
	accountItem      = "account"
	registrationItem = "registration"
)

func identifyAccount(s acme.Settings) string { return acme.Digest(s.DirectoryURL + " " + s.AccountKey) }

// writeRecord replaces the version previous of a record's variable, which is zero if there is none. It keeps the certificate of
// previous unless pair is set. It ignores cancellation, so that a stopping issuer still stores its results.
func (i *issuer) writeRecord(previous variable, r acme.Record, pair keyPair) error {
	if pair.Chain == "" {
		pair = keyPair{Chain: previous.Items[acme.ChainItem], Key: previous.Items[acme.KeyItem]}
	}
	v := variable{Path: acme.FormatRecordPath(i.config.Records, r.Name), ModifyIndex: previous.ModifyIndex}
	v.Items = map[string]string{acme.RecordItem: string(encode(r))}
	if pair.Chain != "" {
		v.Items[acme.ChainItem] = pair.Chain
		v.Items[acme.KeyItem] = pair.Key
	}
	return i.writeThrough(i.records, v)
}

func (i *issuer) writeThrough(cache *variableCache, v variable) error {
	index, err := writeVariable(context.Background(), i.nomad, v)
	if err != nil {
		return fmt.Errorf("it cannot write the Nomad variable %s: %w", v.Path, err)
	}
	v.ModifyIndex = index
	cache.put(v)
	return nil
}

// storeResult stores the outcome of an order and then the account's registration. It may be called again after an error.
func (i *issuer) storeResult(o *order, result orderResult) error {
	path := acme.FormatRecordPath(i.config.Records, o.name)
	v, err := readOptionalVariable(context.Background(), i.nomad, path)
	if err != nil {
		return fmt.Errorf("it cannot read the Nomad variable %s: %w", path, err)
	}
	r := decodeRecord(v)
	r.Name = o.name
	if result.pair.Chain == "" && r.LeaseUntil == o.leaseUntil { // Otherwise another issuer has made a later attempt.
		err = i.writeRecord(v, acme.RecordFailure(r, result.message), keyPair{})
	} else if result.pair.Chain != "" && result.pair.Chain != v.Items[acme.ChainItem] {
		err = i.writeRecord(v, acme.RecordIssuance(r, acme.ComputeProfile(o.settings), result.notAfter, time.Now().Unix()), result.pair)
	}
	if err != nil || (!result.isAccountUnknown && (len(o.registration) > 0 || len(result.registration) == 0)) {
		return err
	}
	v, err = readOptionalVariable(context.Background(), i.nomad, i.config.Registration)
	if err != nil {
		return fmt.Errorf("it cannot read the Nomad variable %s: %w", i.config.Registration, err)
	}
	v.Items = map[string]string{accountItem: identifyAccount(o.settings), registrationItem: string(result.registration)}
	if result.isAccountUnknown { // The next order registers the same key again.
		v.Items = map[string]string{accountItem: "none"}
	}
	return i.writeThrough(i.settings, v)
}
