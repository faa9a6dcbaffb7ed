package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/status"
)

type statusOptions struct {
	jobName, namespace, service string
	asJSON, shouldConnect       bool
	timeout                     time.Duration
}

func newStatusCommand() *cobra.Command {
	var options statusOptions
	command := &cobra.Command{
		Use:   "status [SERVICE]",
		Short: "Show the nodes, routes, instances and certificates of a job's pools",
		Long: `Show the nodes, routes and certificates of a job's pools, from each node's status file. It changes nothing in the cluster.

With SERVICE, it shows that service's instances, and tests a connection to each from this machine.
The exit code is 0 whatever the routes' health, and 2 if the command failed.`,
		Example: "  ingressctl status\n  ingressctl status shop --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				options.service = args[0]
			}
			return runStatus(command, options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.jobName, "job", "ingress", "the name of the ingress_job")
	flags.StringVar(&options.namespace, "namespace", "", `the job's namespace (default $NOMAD_NAMESPACE, or "default")`)
	flags.BoolVar(&options.asJSON, "json", false, "print JSON, with the instances of every route")
	flags.BoolVar(&options.shouldConnect, "connect", true, "with SERVICE, connect to each of its HTTP instances outside the mesh")
	flags.DurationVar(&options.timeout, "timeout", 30*time.Second, "the timeout for reading from Nomad, including retries")
	return command
}

func runStatus(command *cobra.Command, options statusOptions) error {
	report, err := readReport(command.Context(), options)
	if err != nil {
		return err
	}
	if options.service != "" && options.shouldConnect {
		for _, p := range report.Pools {
			p.Routes[0].CheckConnections(command.Context(), new(net.Dialer).DialContext)
		}
	}
	if options.asJSON {
		encoder := json.NewEncoder(command.OutOrStdout())
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		err = report.WriteTable(command.OutOrStdout(), options.service != "")
	}
	if err != nil {
		return fmt.Errorf("cannot write the output: %w", err)
	}
	return nil
}

func readReport(ctx context.Context, options statusOptions) (status.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, options.timeout)
	defer cancel()
	connection := client.NewNomad(client.NomadConfig{Namespace: options.namespace})
	handle, err := store.New(connection).Job(jobclient.Ref{Name: options.jobName, Namespace: connection.Namespace()})
	if err != nil {
		return status.Report{}, fmt.Errorf("cannot configure the Nomad client: %w", err)
	}
	report, err := status.Read(ctx, rollout.New(nil), handle, options.service) // Status files need no Consul client.
	switch denied, isDenied := errors.AsType[*jobclient.PermissionError](err); {
	case isDenied:
		return report, fmt.Errorf("NOMAD_TOKEN needs %s. Add that to its policy", denied.Permission)
	case errors.Is(err, ingress.ErrNoJob):
		return report, fmt.Errorf("there is no job %q in the namespace %q. Check --job and --namespace", handle.Name, handle.Namespace)
	case client.IsUnreachable(err):
		return report, fmt.Errorf("cannot reach Nomad: %w. Check NOMAD_ADDR", err)
	case err != nil:
		return report, fmt.Errorf("in the job %q: %w", handle.Name, err)
	}
	return report, nil
}
