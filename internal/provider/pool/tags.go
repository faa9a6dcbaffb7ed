package pool

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/dryrun"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

// tagsModel holds the attributes that configure routing from Traefik tags.
type tagsModel struct {
	ConsulTags  types.Object `tfsdk:"consul_tags"`
	NomadTags   types.Object `tfsdk:"nomad_tags"`
	EntryPoints types.Map    `tfsdk:"entrypoints"`
}

const connectByDefault = "connect_by_default"

var (
	consulTagsAttribute = catalogAttribute("Serve the apps in Consul's catalog that have Traefik's tags, including those in the mesh.",
		map[string]schema.Attribute{
			connectByDefault: schemas.Flag("Connect to an app through the mesh, as `consul_service`, unless its tag " +
				"`consulcatalog.connect` is `false`."),
		})
	nomadTagsAttribute = catalogAttribute("Serve the apps in Nomad's registry that have Traefik's tags.",
		map[string]schema.Attribute{"namespaces": schema.SetAttribute{
			MarkdownDescription: fmt.Sprintf("At most %d Nomad namespaces to read. As in Traefik, each is then a provider of its own, so "+
				"a middleware from its tags is `<name>@nomad-<namespace>`. Defaults to the job's namespace, as `@nomad`.",
				validation.MaxNamespaces),
			ElementType: types.StringType, Optional: true,
			Validators: []validator.Set{
				setvalidator.NoNullValues(),
				validators.Set("Invalid namespaces", "must be Nomad namespaces", validation.CheckNomadNamespaces),
			},
		}})

	entryPointsAttribute = schema.MapAttribute{
		MarkdownDescription: "The names that tags and `dynamic_config` use for the pool's ports, such as " +
			"`{ web = 80, websecure = 443 }`. A port of `ports` that is named here is reserved for external routers, and is not " +
			"assigned to a service. An HTTP router that names no entrypoint uses `http_port` and `https_port`, " +
			"and `https_port` terminates TLS for every HTTP router. It is a short form of the `entryPoints` of `static_config`. " +
			"Needs `direct`.",
		ElementType: types.Int64Type, Optional: true,
		Validators: []validator.Map{
			mapvalidator.NoNullValues(), mapvalidator.ValueInt64sAre(validators.Port),
			mapvalidator.KeysAre(validators.String("Invalid entrypoint", "must be an entrypoint's name", validation.CheckEntryPointName)),
		},
	}
)

func catalogAttribute(description string, extraAttributes map[string]schema.Attribute) schema.SingleNestedAttribute {
	prefix := schemas.ComputedString("The prefix of the tags.", traefik.DefaultTagPrefix,
		validators.String("Invalid prefix", "must start a tag", validation.CheckTagPrefix))
	prefix.Default = stringdefault.StaticString(traefik.DefaultTagPrefix)
	attributes := map[string]schema.Attribute{
		"prefix": prefix,
		"default_rule": schemas.ValidatedString("The Go template for the rule of a router that has none. "+
			"Defaults to Traefik's default rule, which uses the app's name as the host.",
			"Invalid default_rule", "must be a Go template", validation.CheckDefaultRule),
		"constraints": schemas.ValidatedString("Serve only the apps whose tags match this expression of `Tag` and `TagRegex`. "+
			"Defaults to all.",
			"Invalid constraints", "must be an expression of Tag and TagRegex", validation.CheckConstraints),
		"exposed_by_default": schemas.Flag("Serve an app unless its tag `enable` is `false`. Traefik's own default is `true`."),
	}
	maps.Copy(attributes, extraAttributes)
	return schema.SingleNestedAttribute{
		MarkdownDescription: description + " `{}` uses the defaults. Needs `direct`.", Optional: true, Attributes: attributes,
	}
}

// toTagSettings converts m to Traefik tag settings. Null and unknown attributes become zero values.
func (m tagsModel) toTagSettings() traefik.TagSettings {
	t := traefik.TagSettings{ConsulTags: decodeCatalog(m.ConsulTags), NomadTags: decodeCatalog(m.NomadTags), EntryPoints: map[string]int{}}
	for name, element := range m.EntryPoints.Elements() {
		if port, _ := element.(types.Int64); tfvalue.IsSet(port) {
			t.EntryPoints[name] = tfvalue.Int(port)
		}
	}
	return t.Normalize()
}

func decodeCatalog(object types.Object) *traefik.Catalog {
	if !tfvalue.IsSet(object) {
		return nil
	}
	getString := func(name string) string { return tfvalue.Field[types.String](object, name).ValueString() }
	getBool := func(name string) bool { return tfvalue.Field[types.Bool](object, name).ValueBool() }
	return &traefik.Catalog{
		Prefix: getString("prefix"), DefaultRule: getString("default_rule"), Constraints: getString("constraints"),
		ExposedByDefault: getBool("exposed_by_default"), ConnectByDefault: getBool(connectByDefault),
		Namespaces: sets.Sorted(tfvalue.Strings(tfvalue.Field[types.Set](object, "namespaces").Elements())),
	}
}

func (m tagsModel) refresh(current traefik.TagSettings) tagsModel {
	m.ConsulTags = encodeCatalog(consulTagsAttribute, current.ConsulTags)
	m.NomadTags = encodeCatalog(nomadTagsAttribute, current.NomadTags)
	ports := map[string]attr.Value{}
	for name, port := range current.EntryPoints {
		ports[name] = tfvalue.IntOrNull(port)
	}
	// Preserve the difference between an empty map and an omitted one.
	wasEmpty := !m.EntryPoints.IsNull() && len(m.EntryPoints.Elements()) == 0
	if m.EntryPoints = types.MapNull(types.Int64Type); len(ports) > 0 || wasEmpty {
		m.EntryPoints = types.MapValueMust(types.Int64Type, ports)
	}
	return m
}

func encodeCatalog(attribute schema.SingleNestedAttribute, c *traefik.Catalog) types.Object {
	objectType, _ := attribute.GetType().(types.ObjectType)
	if c == nil {
		return types.ObjectNull(objectType.AttrTypes)
	}
	values := map[string]attr.Value{
		"prefix":             types.StringValue(c.TagPrefix()),
		"default_rule":       tfvalue.StringOrNull(c.DefaultRule),
		"constraints":        tfvalue.StringOrNull(c.Constraints),
		"exposed_by_default": types.BoolValue(c.ExposedByDefault),
		connectByDefault:     types.BoolValue(c.ConnectByDefault),
		"namespaces":         tfvalue.RefreshSet(types.SetNull(types.StringType), nil, c.Namespaces),
	}
	maps.DeleteFunc(values, func(name string, _ attr.Value) bool { return objectType.AttrTypes[name] == nil })
	return types.ObjectValueMust(objectType.AttrTypes, values)
}

// hasKnownPorts reports whether all ports that entrypoints may reference are known.
func (m model) hasKnownPorts() bool {
	return tfvalue.AllKnown(m.HTTPPort, m.HTTPSPort, m.Ports) && !slices.ContainsFunc(m.Ports.Elements(), attr.Value.IsUnknown)
}

// toPlannedPool returns the pool settings that the services in the same plan are checked against.
func (m model) toPlannedPool(ctx context.Context, changed bool) dryrun.PlannedPool {
	p := dryrun.PlannedPool{Spec: m.toSpec(), Config: m.parseDynamicConfig(), Changed: changed}
	for _, value := range []attr.Value{m.ConsulTags, m.NomadTags, m.EntryPoints, m.HTTPPort, m.HTTPSPort} {
		if !tfvalue.IsFullyKnown(ctx, value) && (!m.ConsulTags.IsNull() || !m.NomadTags.IsNull()) {
			p.Spec.ConsulTags, p.Spec.NomadTags = nil, nil
			p.UnknownReason = "the pool's tags: its settings are not known until the apply"
		}
	}
	if m.StaticConfig.IsUnknown() {
		p.Spec.ConsulTags, p.Spec.NomadTags = nil, nil
		p.UnknownReason = "the pool's entrypoints: its static_config is not known until the apply"
	}
	if m.DynamicConfig.IsUnknown() {
		p.UnknownReason = "the pool's dynamic_config: it is not known until the apply"
	}
	return p
}
