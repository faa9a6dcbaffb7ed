package main

import (
	"context"
	"fmt"

	consulapi "github.com/hashicorp/consul/api"
	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/catalog"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/generate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// listApps returns the services of a catalog. With an error, it also returns those that it could read.
func listApps(ctx context.Context, nomad *nomadapi.Client, source generate.Catalog) ([]generate.App, error) {
	const consequence = "so the output may lack services and the issuer's domains"
	if source.Provider == rules.ConsulProvider {
		apps, err := listConsulApps(ctx, source)
		if err != nil {
			err = fmt.Errorf("cannot read all of Consul's catalog, %s: %w. Check CONSUL_HTTP_ADDR and CONSUL_HTTP_TOKEN", consequence, err)
		}
		return apps, err
	}
	apps, err := listNomadApps(ctx, nomad, source)
	if err != nil {
		err = fmt.Errorf("cannot read all services of the Nomad namespace %q, %s: %w", source.Namespace, consequence, err)
	}
	return apps, err
}

func listConsulApps(ctx context.Context, source generate.Catalog) (apps []generate.App, err error) {
	connection := client.NewConsul(client.ConsulConfig{})
	consul, err := connection.Client()
	if err != nil {
		return nil, err
	}
	tagsByName, listErr := catalog.New(connection).ListTags(ctx)
	for name := range tagsByName {
		instances, err := client.Retry(ctx, func() ([]*consulapi.CatalogService, error) {
			instances, _, err := consul.Catalog().Service(name, "", new(consulapi.QueryOptions).WithContext(ctx))
			return instances, err
		})
		if err != nil {
			return apps, err
		}
		app := generate.App{Catalog: source, Name: name}
		for _, instance := range instances {
			app.InstanceTags = append(app.InstanceTags, instance.ServiceTags)
		}
		apps = append(apps, app)
	}
	return apps, listErr
}

func listNomadApps(ctx context.Context, nomad *nomadapi.Client, source generate.Catalog) (apps []generate.App, err error) {
	query := (&nomadapi.QueryOptions{Namespace: source.Namespace}).WithContext(ctx)
	namespaces, err := client.Retry(ctx, func() ([]*nomadapi.ServiceRegistrationListStub, error) {
		namespaces, _, err := nomad.Services().List(query)
		return namespaces, err
	})
	for _, namespace := range namespaces {
		query := (&nomadapi.QueryOptions{Namespace: namespace.Namespace}).WithContext(ctx)
		for _, service := range namespace.Services {
			instances, err := client.Retry(ctx, func() ([]*nomadapi.ServiceRegistration, error) {
				instances, _, err := nomad.Services().Get(service.ServiceName, query)
				return instances, err
			})
			if err != nil {
				return apps, err
			}
			app := generate.App{Catalog: source, Name: service.ServiceName}
			app.Namespace = namespace.Namespace
			for _, instance := range instances {
				app.InstanceTags = append(app.InstanceTags, instance.Tags)
			}
			apps = append(apps, app)
		}
	}
	return apps, err
}
