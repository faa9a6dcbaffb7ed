package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
)

//go:embed baseline.nomad.hcl
var baselineJobspec string

const (
	// jobName is the provider's default job name, and the job name in baselineJobspec.
	jobName = "ingress"
	// firstPort is the port of the first service in every layout. Services routed by host share firstPort or httpsPort.
	firstPort, httpsPort = 3000, 2443
)

// service is a service to deploy. Its backend has the same name.
type service struct {
	name string
	port int
}

func newService(index int) service {
	return service{fmt.Sprint("service-", index), firstPort + 10*index}
}

func (s service) host() string { return s.name + ".example.com" }

// layout is a deployment topology for services. If only title is set, each service has a dedicated task group.
type layout struct {
	title             string
	handWritten       bool
	groups            []string // Task group names of the first services.
	pooled            bool
	direct            bool
	tagged            bool   // The pool also routes to apps with Traefik tags.
	traefikCatalog    bool   // One Traefik that reads the Consul catalog, without the provider.
	metricsAndRetries bool   // With traefikCatalog, enables metrics and retries to match a direct pool.
	http              bool   // Use HTTP instead of TCP. A pool then routes by host.
	totalServices     int    // Number of services in the pool after fillPool, or 0 to skip fillPool.
	memory            int    // Memory limit of each task in MB, or 0 for the default.
	extraNodes        int    // Number of nodes beyond the first, which receives the measured traffic.
	release           string // A released provider to use instead of this build.
	fastDeployments   bool   // Sets min_healthy_time to 1s, for parts that do not measure a deployment.
}

var (
	handWritten     = layout{title: "By hand", handWritten: true}
	groupPerService = layout{title: "A group each"}
	singlePool      = layout{title: "A pool", pooled: true}
	fullPortPool    = layout{title: "A pool of 100 ports", pooled: true, totalServices: pool.MaxPorts}
	fullHostPool    = layout{title: "A pool of 100 hosts", pooled: true, http: true, totalServices: pool.MaxDestinations}
	handWrittenHTTP = layout{title: "By hand", handWritten: true, http: true}
)

// deployServices deploys the testbed's services and additional, using the command that a user of the layout would run.
func (tb *testbed) deployServices(ctx context.Context, additional ...service) error {
	services := slices.Concat(tb.services, additional)
	if tb.handWritten {
		return tb.runBaselineJob(ctx, services)
	}
	if tb.traefikCatalog {
		return tb.RunJob(ctx, catalogJobspec, "-var=traefik="+tb.TraefikPath, "-var=consul="+tb.node.Address(tb.node.Consul.Ports.HTTP),
			fmt.Sprint("-var=port=", firstPort), fmt.Sprint("-var=metrics_and_retries=", tb.metricsAndRetries))
	}
	config := tb.jobConfig() + tb.poolConfig() + tb.serviceConfig("ingress_job.this.name", "ingress_pool.this.name", services)
	if err := tb.workspace.Write(config); err != nil {
		return err
	}
	return tb.workspace.Run(ctx, "apply").Err
}

func (tb *testbed) runBaselineJob(ctx context.Context, services []service) error {
	ports := map[string]int{}
	for _, service := range services {
		ports[service.name] = service.port
	}
	portsJSON, err := json.Marshal(ports)
	if err != nil {
		return err
	}
	return tb.RunJob(ctx, baselineJobspec, "-var=ports="+string(portsJSON), fmt.Sprint("-var=http=", tb.http),
		"-var=traefik="+tb.TraefikPath, "-var=consul="+tb.ConsulPath)
}

// jobConfig returns the ingress_job resource. It sets only the attributes that the test environment and the layout
// require.
func (tb *testbed) jobConfig() string {
	settings := tb.JobSettings("raw_exec")
	if tb.memory != 0 {
		settings = strings.ReplaceAll(settings, "driver =", fmt.Sprintf("memory = %d, driver =", tb.memory))
	}
	if tb.fastDeployments {
		settings += `update = { min_healthy_time = "1s" }`
	}
	return formatResource("ingress_job", "this", settings)
}

func (tb *testbed) poolConfig() string {
	if !tb.pooled {
		return ""
	}
	lines := []string{"job = ingress_job.this.name", `name = "main"`, fmt.Sprint("direct = ", tb.direct)}
	if tb.tagged {
		lines = append(lines, "consul_tags = {}")
	}
	switch portsFormat := "ports = [for i in range(%d) : %d + 10 * i]"; {
	case tb.http:
		lines = append(lines, fmt.Sprint("http_port = ", firstPort), fmt.Sprint("https_port = ", httpsPort))
	case tb.totalServices == 0:
		lines = append(lines, fmt.Sprintf(portsFormat, len(tb.services)+1, firstPort))
	default:
		lines = append(lines, fmt.Sprintf(portsFormat, tb.totalServices, firstPort), "spare_ports = 0")
	}
	if tb.memory != 0 {
		lines = append(lines, fmt.Sprint("memory = ", tb.memory))
	}
	return formatResource("ingress_pool", "this", lines...)
}

// serviceConfig returns an ingress_service resource for each element of services. job and pool are HCL expressions.
func (tb *testbed) serviceConfig(job, pool string, services []service) string {
	var config strings.Builder
	for i, service := range services {
		lines := []string{"job = " + job, fmt.Sprintf("name = %q", service.name)}
		if tb.pooled {
			lines = append(lines, "pool = "+pool)
		}
		if i < len(tb.groups) {
			lines = append(lines, fmt.Sprintf("group = %q", tb.groups[i]))
		}
		if tb.http {
			lines = append(lines, fmt.Sprintf("hosts = [%q]", service.host()))
		} else {
			lines = append(lines, fmt.Sprint("port = ", service.port))
		}
		if tb.http && (tb.backends[service.name] != nil || service == catalogService) {
			// The hand-written job has no TLS, so disable it for the measured hosts. The other hosts use TLS.
			lines = append(lines, `tls = "none"`)
		}
		if service == catalogService {
			lines = append(lines, `discovery = "consul"`)
		}
		config.WriteString(formatResource("ingress_service", service.name, lines...))
	}
	return config.String()
}

func formatResource(kind, name string, lines ...string) string {
	return fmt.Sprintf("resource %q %q {\n%s\n}\n", kind, name, strings.Join(lines, "\n"))
}
