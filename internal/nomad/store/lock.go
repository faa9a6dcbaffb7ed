package store

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

const (
	// lockTTL is Nomad's minimum. Nomad expires a lock after twice its TTL, so a killed writer blocks others for 20
	// seconds.
	lockTTL = 10 * time.Second
	// lockDelay is the additional delay after expiry. It is minimal because the enforced index already rejects a writer
	// that resumes after losing the lock.
	lockDelay = time.Millisecond
	// lockWait limits one blocking query on the lock, so that the worker detects when all queued edits are canceled.
	lockWait = 2 * time.Second
)

// LockPath returns the path of the variable, in the job's namespace, whose lock serializes writes to job. Before Nomad
// 2.0.1, an enforced index alone loses concurrent writes. Every provider version must use this path.
func LockPath(job string) string { return "ingress/locks/" + jobspec.EncodePathSegment(job) }

type lock struct {
	job *Job
	id  string
	// waitIndex is the index of the last read of the variable.
	waitIndex uint64
}

func (j *Job) newLock() *lock { return &lock{job: j, id: uuid.NewString()} }

// newVariable returns the lock variable. Each request needs a new one, because the API client modifies it.
func (l *lock) newVariable() *api.Variable {
	return &api.Variable{
		Namespace: l.job.Namespace,
		Path:      LockPath(l.job.Name),
		Lock:      &api.VariableLock{ID: l.id, TTL: lockTTL.String(), LockDelay: lockDelay.String()},
	}
}

func (l *lock) wrapForbidden(capability string, err error) error {
	return l.job.wrapVariableForbidden(capability, LockPath(l.job.Name), err)
}

// tryAcquire acquires the lock or returns ErrLocked. On later calls it first waits up to lockWait for the variable to
// change.
func (l *lock) tryAcquire(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	variables := l.job.API.Variables()

	// Reading on the first attempt too detects a missing read capability on every write, not only under contention.
	_, meta, err := variables.Peek(LockPath(l.job.Name), l.job.BlockingOptions(ctx, l.waitIndex, lockWait))
	if err != nil {
		return l.wrapForbidden("read", err)
	}
	l.waitIndex = max(meta.LastIndex, 1)

	acquired, _, err := variables.AcquireLock(l.newVariable(), l.job.WriteOptions(ctx))
	switch {
	case client.StatusCode(err) == http.StatusConflict:
		return ErrLocked
	case client.IsTransient(err):
		l.release(ctx) // The request may have acquired the lock although its response was lost.
	case err == nil && acquired.Lock != nil:
		l.id = acquired.Lock.ID
	}
	return l.wrapForbidden("write", err)
}

// startRenewal renews the lock periodically until stop is called.
func (l *lock) startRenewal(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for client.Sleep(ctx, lockTTL/3) {
			_ = l.renew(ctx) // The renewal before each write reports a lost lock.
		}
	}()
	return stop
}

// renew extends the lock's TTL. It returns errLockLost if this writer no longer holds the lock.
func (l *lock) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lockTTL/2)
	defer cancel()
	_, _, err := l.job.API.Variables().RenewLock(l.newVariable(), l.job.WriteOptions(ctx))
	if status := client.StatusCode(err); status != 0 && status != http.StatusForbidden && !client.IsTransient(err) {
		return fmt.Errorf("%w: %s", errLockLost, err.Error())
	}
	return l.wrapForbidden("write", err)
}

// release releases the lock and returns the updated variable. On failure it returns nil, and the lock expires by its
// TTL.
func (l *lock) release(ctx context.Context) *api.Variable {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobclient.BestEffortTimeout)
	defer cancel()
	released, _ := client.Retry(ctx, func() (*api.Variable, error) {
		released, _, err := l.job.API.Variables().ReleaseLock(l.newVariable(), l.job.WriteOptions(ctx))
		return released, err
	})
	return released
}

// deleteVariable deletes the lock variable, which would otherwise block the deletion of its namespace. It has no effect
// if the token lacks the capability or another writer has acquired the lock since released.
func (l *lock) deleteVariable(ctx context.Context, released *api.Variable) {
	ctx, cancel := context.WithTimeout(ctx, jobclient.BestEffortTimeout)
	defer cancel()
	_, _ = l.job.API.Variables().CheckedDelete(LockPath(l.job.Name), released.ModifyIndex, l.job.WriteOptions(ctx))
}
