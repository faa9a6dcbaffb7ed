package migrate

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func keepPool(p pool.Pool) (pool.Pool, error) { return p, nil }

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t *testing.T, subject string, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", subject, diff)
	}
}

func loadReleasedJob(t *testing.T, version string) (job *jobspec.Job) {
	t.Helper()
	text, err := os.ReadFile("../../acceptance/testdata/released/" + version + "/job.json")
	requireNoError(t, err)
	requireNoError(t, json.Unmarshal(text, &job))
	return job
}

// runEdit returns the change of edit on job, which must have one write and leave job unmodified.
func runEdit(t *testing.T, edit ingress.Edit, job *jobspec.Job) ingress.Change {
	t.Helper()
	snapshot := jobspec.Clone(job)
	change, err := edit(job, ingress.Attempt{})
	requireNoError(t, err)
	if len(change.Writes) != 1 || !jobspec.Equal(job, snapshot) {
		t.Fatalf("got %d writes and unmodified job %t, expected 1 and true", len(change.Writes), jobspec.Equal(job, snapshot))
	}
	return change
}

func listRestartedGroups(change ingress.Change) (groups []string) {
	for _, r := range change.Restarts {
		groups = append(groups, r.Group)
	}
	return slices.Sorted(slices.Values(groups))
}

func newService(name, poolName string) ingress.Service {
	route := ingress.Route{Destination: jobspec.Destination{Name: name}, Protocol: traefik.TCP}
	return ingress.Service{Name: name, InstanceID: "id-" + name, Pool: poolName, Route: route}
}

func addService(t *testing.T, job *jobspec.Job, s ingress.Service) *jobspec.Job {
	t.Helper()
	job, _, err := ingress.AddService(job, s)
	requireNoError(t, err)
	return job
}

func TestNewEdit_ReleasedJobs(t *testing.T) {
	for version, expectedRestarts := range map[string][]string{
		"0.1.0": nil,
		"0.2.0": {"pool-main", "pool-private"},
		"0.3.0": {"pool-main", "pool-open", "pool-sidecar"},
	} {
		t.Run(version, func(t *testing.T) {
			original := loadReleasedJob(t, version)
			var upgradedGroups []string
			change := runEdit(t, NewEdit(func(p pool.Pool) (pool.Pool, error) {
				upgradedGroups = append(upgradedGroups, pool.GroupName(p.Name))
				return p, nil
			}), original)
			migrated := change.FinalJob()
			assertEqual(t, "restarted groups", listRestartedGroups(change), expectedRestarts)
			assertEqual(t, "upgraded pools", slices.Sorted(slices.Values(upgradedGroups)), expectedRestarts)
			assertEqual(t, "number of awaited groups", len(change.WaitConditions), len(expectedRestarts))

			for _, g := range migrated.TaskGroups {
				for _, s := range jobspec.ListServices(g) {
					assertEqual(t, "format of "+s.Name, s.Meta[jobspec.MetaFormat], strconv.Itoa(group.CurrentFormat))
				}
				if p, isPool := ingress.ReadPool(migrated, g); isPool {
					assertEqual(t, "drift of "+p.Name, p.Drift, pool.Drift{})
					assertEqual(t, "render version of "+p.Name, p.RenderVersion, pool.RenderVersion)
					continue
				}
				assertEqual(t, "tasks of "+*g.Name, g.Tasks, jobspec.FindGroup(original, *g.Name).Tasks)
				assertEqual(t, "check_restart of "+*g.Name, hasCheckRestart(g), true)
			}
			expectedServices, err := ingress.ListServices(original)
			requireNoError(t, err)
			services, err := ingress.ListServices(migrated)
			requireNoError(t, err)
			assertEqual(t, "services", services, expectedServices)
			assertEqual(t, "settings", group.ReadModel(migrated).Settings, group.ReadModel(original).Settings)

			repeated, err := NewEdit(keepPool)(migrated, ingress.Attempt{})
			requireNoError(t, err)
			assertEqual(t, "writes of a second migration", len(repeated.Writes), 0)

			restored := runEdit(t, change.Rollback, migrated).FinalJob()
			assertEqual(t, "job after the rollback", restored.Job, original.Job)
			repeated, err = change.Rollback(restored, ingress.Attempt{})
			requireNoError(t, err)
			assertEqual(t, "writes of a second rollback", len(repeated.Writes), 0)
		})
	}
}

func TestNewEdit_PoolUpgrader(t *testing.T) {
	job := loadReleasedJob(t, "0.3.0")
	change := runEdit(t, NewEdit(func(p pool.Pool) (pool.Pool, error) {
		p.Memory = 999
		return p, nil
	}), job)
	assertEqual(t, "rendered memory", *jobspec.FindGroup(change.FinalJob(), "pool-main").Tasks[0].Resources.MemoryMB, 999)

	cause := errors.New("the catalog is unreachable")
	change, err := NewEdit(func(pool.Pool) (pool.Pool, error) { return pool.Pool{}, cause })(job, ingress.Attempt{})
	if _, isMigrationError := errors.AsType[*Error](err); !isMigrationError || !errors.Is(err, cause) || len(change.Writes) > 0 {
		t.Errorf("got %d writes and error %v, expected no write and an Error that wraps %q", len(change.Writes), err, cause)
	}
}

func TestNewEdit_EdgeCases(t *testing.T) {
	for name, test := range map[string]struct {
		edit             func(*jobspec.Job)
		expectedRestarts []string
	}{
		"stopped job": {func(job *jobspec.Job) { job.Stop = new(true) }, nil},
		"unreadable pool": {
			func(job *jobspec.Job) { group.FindAdminService(jobspec.FindGroup(job, "pool-main")).Checks = nil }, []string{"pool-private"},
		},
		"one pool already migrated": {
			func(job *jobspec.Job) {
				migrated := runEdit(t, NewEdit(keepPool), job).FinalJob()
				*job = *jobspec.WithGroup(job, jobspec.FindGroup(migrated, "pool-private"))
				*job = *jobspec.WithAttachment(job, "pool-private", migrated.Attachments["pool-private"])
			},
			[]string{"pool-main"},
		},
	} {
		job := loadReleasedJob(t, "0.2.0")
		test.edit(job)
		change := runEdit(t, NewEdit(keepPool), job)
		assertEqual(t, name+": restarted groups", listRestartedGroups(change), test.expectedRestarts)
		assertEqual(t, name+": needs a migration", ingress.NeedsMigration(change.FinalJob()), false)
	}
}

func TestNewEdit_NewerFormat(t *testing.T) {
	job := loadReleasedJob(t, "0.2.0")
	group.FindAdminService(jobspec.FindGroup(job, "rpc")).Meta[jobspec.MetaFormat] = strconv.Itoa(group.CurrentFormat + 1)
	_, err := NewEdit(keepPool)(job, ingress.Attempt{})
	if _, isUnsupported := errors.AsType[*ingress.UnsupportedError](err); !isUnsupported {
		t.Errorf("got error %v, expected an UnsupportedError", err)
	}
}

func TestNewEdit_RegistryCredentials(t *testing.T) {
	credentials := []any{map[string]any{"password": "hunter2"}}
	for name, test := range map[string]struct {
		image, driverConfig string
		expectedLeaks       []string
	}{
		"same registry":        {"registry.test/traefik:v3.2", "", nil},
		"other registry":       {"other.test/traefik:v3.2", "", []string{"db"}},
		"set in driver_config": {"other.test/traefik:v3.2", `{"auth":[{"password":"hunter2"}]}`, nil},
	} {
		config := map[string]any{"image": "registry.test/traefik:v3.1", "auth": credentials}
		task := &api.Task{Name: "traefik", Driver: "docker", Config: config}
		unmanaged := &api.TaskGroup{Name: new("proxy"), Tasks: []*api.Task{task}}
		job := &jobspec.Job{Job: api.Job{ID: new("edge"), Type: new(api.JobTypeSystem), TaskGroups: []*api.TaskGroup{unmanaged}}}
		assertEqual(t, name+": an unmanaged job needs a migration", ingress.NeedsMigration(job), false)
		settings := group.ReadModel(job).Settings
		settings.Traefik.Image, settings.Traefik.DriverConfig = test.image, patch.Patch(test.driverConfig)
		job, err := ingress.ConfigureJob(job, settings)
		requireNoError(t, err)
		job = addService(t, job, newService("db", ""))
		g := jobspec.FindGroup(job, "db")
		group.FindTraefikTask(g).Config["auth"] = credentials
		for _, s := range g.Services {
			s.Meta[jobspec.MetaFormat] = "1"
		}

		assertEqual(t, name+": groups that leak", FindLeakedCredentials(job), test.expectedLeaks)
		change := runEdit(t, NewEdit(keepPool), job)
		assertEqual(t, name+": restarted groups", listRestartedGroups(change), test.expectedLeaks)
		assertEqual(t, name+": written groups", change.Writes[0].ChangedGroups, []string{"db"})
		hasCredentials := group.FindTraefikTask(jobspec.FindGroup(change.FinalJob(), "db")).Config["auth"] != nil
		assertEqual(t, name+": has credentials", hasCredentials, test.expectedLeaks == nil)
	}
}

func TestRollback_AfterAnotherWrite(t *testing.T) {
	for name, test := range map[string]struct {
		edit          func(*jobspec.Job) *jobspec.Job
		expectedError error
		// expectedMigrated are the groups that the rollback leaves in the current format.
		expectedMigrated []string
	}{
		"new group": {
			edit:             func(job *jobspec.Job) *jobspec.Job { return addService(t, job, newService("cache", "")) },
			expectedMigrated: []string{"cache"},
		},
		"edited group": {
			edit: func(job *jobspec.Job) *jobspec.Job {
				s := newService("cache", "")
				s.Group = "rpc"
				return addService(t, job, s)
			},
			expectedMigrated: []string{"rpc"},
		},
		"edited pool": {
			edit:          func(job *jobspec.Job) *jobspec.Job { return addService(t, job, newService("cache", "main")) },
			expectedError: ingress.ErrConcurrentEdit,
		},
		"edited settings": {
			edit: func(job *jobspec.Job) *jobspec.Job {
				settings := group.ReadModel(job).Settings
				settings.Traefik.LogLevel = "WARN"
				job, err := ingress.ConfigureJob(job, settings)
				requireNoError(t, err)
				return job
			},
			expectedError: ingress.ErrConcurrentEdit,
		},
	} {
		change := runEdit(t, NewEdit(keepPool), loadReleasedJob(t, "0.2.0"))
		job := test.edit(change.FinalJob())
		job.Version = new(*job.Version + 2)
		rollback, err := change.Rollback(job, ingress.Attempt{})
		if !errors.Is(err, test.expectedError) {
			t.Errorf("%s: got error %v, expected %v", name, err, test.expectedError)
		}
		if err != nil {
			continue
		}
		var migratedGroups []string
		for _, g := range rollback.FinalJob().TaskGroups {
			if !ingress.GroupNeedsMigration(rollback.FinalJob(), g) {
				migratedGroups = append(migratedGroups, *g.Name)
			}
		}
		assertEqual(t, name+": groups in the current format", migratedGroups, test.expectedMigrated)
		_, err = ingress.LookupService(rollback.FinalJob(), "cache")
		requireNoError(t, err)
	}
}

func TestCheckMigrated_UnmigratedJob(t *testing.T) {
	job := loadReleasedJob(t, "0.2.0")
	private, err := ingress.LookupPool(job, "private")
	requireNoError(t, err)
	pooled, err := ingress.LookupService(job, private.Services[0].Name)
	requireNoError(t, err)
	for name, test := range map[string]struct {
		edit          ingress.Edit
		expectedError error
	}{
		"service in a pool":      {ingress.CreateService(newService("cache", "main")), ingress.ErrUnmigrated},
		"removal from a pool":    {ingress.RemoveService(pooled.Key()), ingress.ErrUnmigrated},
		"service in a new group": {ingress.CreateService(newService("cache", "")), nil},
		"pool destruction":       {ingress.DestroyPool("private", private.InstanceID, true), nil},
		"migration":              {NewEdit(keepPool), nil},
	} {
		change, err := test.edit(job, ingress.Attempt{})
		if err == nil {
			err = change.CheckMigrated(job)
		}
		if !errors.Is(err, test.expectedError) {
			t.Errorf("%s: got error %v, expected %v", name, err, test.expectedError)
		}
	}
}
