#!/bin/sh
# Usage: trust.sh ORGANIZATION WORKSPACE, in this directory, with management tokens for both clusters.
set -eu

# Anyone can get a token with this audience from Terraform Cloud, so always match the organization.
runs="value.organization == \"$1\" and value.workspace == \"$2\""

nomad acl policy apply ingress ../policies/nomad-job.hcl
nomad acl auth-method create -name terraform-cloud -type JWT -token-locality local \
  -max-token-ttl 15m -config @auth-method.json
nomad acl binding-rule create -auth-method terraform-cloud -selector "$runs" -bind-type policy -bind-name ingress

consul acl policy create -name ingress -rules @../policies/consul-service.hcl
consul acl role create -name ingress -policy-name ingress
consul acl auth-method create -name terraform-cloud -type jwt -max-token-ttl 15m -config @auth-method.json
consul acl binding-rule create -method terraform-cloud -selector "$runs" -bind-type role -bind-name ingress
