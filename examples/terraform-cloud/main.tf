# A workspace that stores no ACL token and reads no local file. It needs the environment variable
# TFC_WORKLOAD_IDENTITY_AUDIENCE=ingress, and clusters that trust it: see trust.sh.
terraform {
  required_providers {
    ingress = { source = "terraformprovideringress/ingress", version = "~> 0.3.0" }
  }
}

provider "ingress" {
  nomad = {
    address  = var.nomad_address
    ca_pem   = var.ca_pem
    cert_pem = var.cert_pem
    key_pem  = var.key_pem
    auth_jwt = { auth_method = "terraform-cloud" }
  }

  consul = {
    address  = var.consul_address
    ca_pem   = var.ca_pem
    cert_pem = var.cert_pem
    key_pem  = var.key_pem
    auth_jwt = { auth_method = "terraform-cloud" }
  }
}

resource "ingress_job" "this" {}

resource "ingress_service" "grafana" {
  job  = ingress_job.this.name
  name = "grafana"
  port = 3000
}
