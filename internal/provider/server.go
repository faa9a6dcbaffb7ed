package provider

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// Serve runs the provider's plugin server for the registry address until Terraform stops it.
func Serve(address, version string, options ...tf6server.ServeOpt) error {
	if err := disableSDKLogs(); err != nil {
		return err
	}
	return tf6server.Serve(address, func() tfprotov6.ProviderServer {
		framework, _ := providerserver.NewProtocol6(New(version)())().(frameworkServer)
		return server{framework}
	}, options...)
}

type frameworkServer interface {
	tfprotov6.ProviderServer
	tfprotov6.ListResourceServer
}

// server rejects a non-integer value of an integer attribute before the framework decodes it. The framework would
// report the value as a provider bug and never run the attribute's validators.
type server struct{ frameworkServer }

func (s server) ValidateResourceConfig(
	ctx context.Context, req *tfprotov6.ValidateResourceConfigRequest,
) (*tfprotov6.ValidateResourceConfigResponse, error) {
	if resourceSchema, known := getResourceSchemas()[req.TypeName]; known && req.Config != nil {
		config, err := req.Config.Unmarshal(resourceSchema.Type().TerraformType(ctx))
		if err != nil {
			return nil, err
		}
		if diags, err := validateIntegers(ctx, resourceSchema, config); diags != nil || err != nil {
			return &tfprotov6.ValidateResourceConfigResponse{Diagnostics: diags}, err
		}
	}
	return s.frameworkServer.ValidateResourceConfig(ctx, req)
}

var getResourceSchemas = sync.OnceValue(func() map[string]schema.Schema {
	ctx := context.Background()
	schemas := map[string]schema.Schema{}
	for _, newResource := range new(ingressProvider).Resources(ctx) {
		var metadata resource.MetadataResponse
		var response resource.SchemaResponse
		newResource().Metadata(ctx, resource.MetadataRequest{ProviderTypeName: typeName}, &metadata)
		newResource().Schema(ctx, resource.SchemaRequest{}, &response)
		schemas[metadata.TypeName] = response.Schema
	}
	return schemas
})

func validateIntegers(ctx context.Context, resourceSchema schema.Schema, config tftypes.Value) (diags []*tfprotov6.Diagnostic, err error) {
	err = tftypes.Walk(config, func(attributePath *tftypes.AttributePath, value tftypes.Value) (bool, error) {
		var n big.Float
		if !value.Type().Is(tftypes.Number) || !value.IsKnown() || value.IsNull() {
			return true, nil
		}
		if err := value.As(&n); err != nil {
			return false, err
		}
		if _, accuracy := n.Int64(); n.IsInt() && accuracy == big.Exact {
			return false, nil
		}
		attributeType, err := resourceSchema.TypeAtTerraformPath(ctx, attributePath)
		if err == nil && attributeType.Equal(types.Int64Type) {
			if _, isAttributeName := attributePath.LastStep().(tftypes.AttributeName); !isAttributeName {
				attributePath = attributePath.WithoutLastStep() // The protocol cannot address a set element.
			}
			diags = append(diags, &tfprotov6.Diagnostic{
				Severity: tfprotov6.DiagnosticSeverityError, Summary: "Invalid number", Attribute: attributePath,
				Detail: fmt.Sprintf("Cannot use %s. Write an integer%s.", n.Text('g', 10),
					describeIntegerRange(ctx, resourceSchema, attributePath)),
			})
		}
		return false, err
	})
	return diags, err
}

// describeIntegerRange returns the range that the validators of the attribute at attributePath require, as a sentence
// suffix.
func describeIntegerRange(ctx context.Context, resourceSchema schema.Schema, attributePath *tftypes.AttributePath) (rule string) {
	attribute, _ := resourceSchema.AttributeAtTerraformPath(ctx, attributePath)
	number, _ := attribute.(schema.Int64Attribute)
	for _, v := range number.Validators {
		if limits, ok := strings.CutPrefix(v.Description(ctx), "value must be "); ok {
			rule += " that is " + limits
		}
	}
	return rule
}

// disableSDKLogs disables the plugin SDK's logs unless a TF_LOG* environment variable is set. By default the SDK traces
// every attribute of every request, which Terraform parses and discards. That slows large plans considerably.
func disableSDKLogs() error {
	if slices.ContainsFunc(os.Environ(), isLogVariableSet) {
		return nil
	}
	return errors.Join(os.Setenv("TF_LOG_SDK_FRAMEWORK", "off"), os.Setenv("TF_LOG_SDK_PROTO", "off"))
}

func isLogVariableSet(variable string) bool {
	name, value, _ := strings.Cut(variable, "=")
	return strings.HasPrefix(name, "TF_LOG") && value != ""
}
