package service

import (
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

// needsHTTPSuffix ends the description of each attribute in [requestSettings].
const needsHTTPSuffix = " Needs `pool`, and `http` or `grpc`."

// requestSettings are the attributes that apply to a service's HTTP requests. Each has a field in [webModel].
var requestSettings = map[string]schema.Attribute{
	"path_prefix": schemas.ValidatedString("Serves only this path and those below it: `/api` matches `/api/v1` and not `/apix`. "+
		"Its access control also applies to path variants that a backend may treat as equivalent, such as `/API` or `/api;x`. "+
		"Defaults to `/`."+needsHTTPSuffix,
		"Invalid path_prefix", "must be a plain path", validation.CheckPathPrefix),
	"strip_path_prefix": schema.BoolAttribute{
		MarkdownDescription: "Removes `path_prefix` from the path that the backend receives, and sends it in `X-Forwarded-Prefix`. " +
			"Defaults to `false`." + needsHTTPSuffix,
		Optional: true,
	},
	"allow_encoded_slash": schema.BoolAttribute{
		MarkdownDescription: "Lets a path with `%2F` reach the backend unchanged. Without this, a host that has both access control and " +
			"a `path_prefix` rejects such a path. It never bypasses access control. Defaults to `false`." + needsHTTPSuffix,
		Optional: true,
	},
	"basic_auth_users": schema.SetAttribute{
		MarkdownDescription: fmt.Sprintf("The credentials for basic authentication: at most %d lines as `htpasswd -nB NAME` prints "+
			"them. Any token that may read the job can read the hashes. Defaults to no authentication, as does `[]`.",
			validation.MaxUsers) + needsHTTPSuffix,
		ElementType: types.StringType, Optional: true, Sensitive: true,
		Validators: []validator.Set{
			setvalidator.NoNullValues(), validators.Set("Invalid basic_auth_users", "must be htpasswd lines",
				validation.CheckBasicAuthUsers),
		},
	},
	"rate_limit": schema.Int64Attribute{
		MarkdownDescription: "Requests per second, for each client on each node. A client may send a burst of the same size, and gets " +
			"429 beyond that. Defaults to no limit." + needsHTTPSuffix,
		Optional: true, Validators: []validator.Int64{int64validator.Between(1, validation.MaxRateLimit)},
	},
	"middlewares": schema.ListAttribute{
		MarkdownDescription: "Traefik's middlewares, from the pool's `dynamic_config` or from tags: names such as `sso@file` or " +
			"`cors@consulcatalog`. They apply in order, after the other access control and before `strip_path_prefix`. Each counts as " +
			"access control: while one is missing or invalid, the service returns 503. Needs a `pool`, and `http` or `grpc`. See " +
			"[Recipes](../guides/recipes.md).",
		ElementType: types.StringType, Optional: true,
		Validators: []validator.List{
			listvalidator.NoNullValues(),
			validators.List("Invalid middlewares", "must be names such as sso@file", validation.CheckMiddlewares),
		},
	},
	"request_headers":  newHeadersAttribute("request"),
	"response_headers": newHeadersAttribute("response, including rejections by access control"),
	"redirect": schema.SingleNestedAttribute{
		MarkdownDescription: "Responds to each request with a redirect, in place of a `destination`. It keeps the path and the query, " +
			"and applies after access control and `strip_path_prefix`." + needsHTTPSuffix,
		Optional: true,
		Attributes: map[string]schema.Attribute{
			"to": schema.StringAttribute{
				MarkdownDescription: "The target URL, such as `https://example.com`. It may have a port, and a path to prepend to the " +
					"request's.",
				Required:   true,
				Validators: []validator.String{validators.String("Invalid redirect", "must be a URL", validation.CheckRedirectTarget)},
			},
			"permanent": schema.BoolAttribute{
				MarkdownDescription: "Returns 301, or 308 for any method but GET, which clients may cache. Otherwise 302 or 307. " +
					"Defaults to `true`.",
				Optional: true, Computed: true, Default: booldefault.StaticBool(true),
			},
		},
	},
}

func newHeadersAttribute(target string) schema.Attribute {
	return schema.MapAttribute{
		MarkdownDescription: "Headers to set on each " + target + ". An empty value removes one. Not for secrets: the job and the " +
			"dashboard show them." + needsHTTPSuffix,
		ElementType: types.StringType, Optional: true,
		Validators: []validator.Map{
			mapvalidator.NoNullValues(), validators.Map("Invalid headers", "must be HTTP headers", validation.CheckHeaders),
		},
	}
}
