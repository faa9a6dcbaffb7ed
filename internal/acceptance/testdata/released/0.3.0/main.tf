resource "ingress_job" "this" {
  name       = "released"
  port_range = { from = 4000, to = 4999 }
  wait       = false
}

resource "ingress_pool" "main" {
  job               = ingress_job.this.name
  name              = "main"
  direct            = true
  ports             = [5432, 1883]
  spare_ports       = 2
  http_port         = 80
  https_port        = 8443
  public_https_port = 443
  health_port       = 8082
  entrypoints       = { web = 80, websecure = 8443, mqtt = 1883 }
  consul_tags       = { connect_by_default = true }
  nomad_tags        = { prefix = "edge", default_rule = "Host(`{{ .Name }}.example.test`)" }
  acme_thumbprint   = "NzbLsXh8uDCcd-6MNwXF4W_7noWXFZAfHkxZsRGC9Xs"
  constraints       = [{ attribute = "$${node.class}", value = "edge" }]
  wait              = false
}

resource "ingress_pool" "open" {
  job            = ingress_job.this.name
  name           = "open"
  direct         = true
  spare_ports    = 2
  dynamic_config = yamlencode({ http = { middlewares = { squeeze = { compress = {} } } } })
  wait           = false
}

resource "ingress_pool" "sidecar" {
  job         = ingress_job.this.name
  name        = "sidecar"
  spare_ports = 1
  http_port   = 8080
  wait        = false
}

resource "ingress_service" "db" {
  job             = ingress_job.this.name
  pool            = ingress_pool.main.name
  name            = "db"
  port            = 5432
  destination     = "postgres"
  destination_tag = "primary"
  wait            = false
}

resource "ingress_service" "shop" {
  job                 = ingress_job.this.name
  pool                = ingress_pool.main.name
  name                = "shop"
  hosts               = ["shop.example.test"]
  split               = [{ destination = "web", weight = 90 }, { destination = "web", tag = "canary", weight = 10 }]
  sticky_cookie       = "node"
  allow_encoded_slash = true
  wait                = false
}

resource "ingress_service" "admin" {
  job              = ingress_job.this.name
  pool             = ingress_pool.main.name
  name             = "admin"
  hosts            = ["shop.example.test"]
  path_prefix      = "/admin"
  discovery        = "consul"
  basic_auth_users = ["apache:$apr1$pepper12$cUp/BgaDaXwv5xBsnQG3J."]
  wait             = false
}

resource "ingress_service" "printer" {
  job                   = ingress_job.this.name
  pool                  = ingress_pool.main.name
  name                  = "printer"
  hosts                 = ["*"]
  destination_addresses = ["192.0.2.7:631"]
  health_check_path     = "/healthz"

  destination_tls = {
    server_name = "shop.example.test"
    ca_pem      = <<-PEM
      -----BEGIN CERTIFICATE-----
      MIIBpzCCAU2gAwIBAgIUAPXtX59opO6D2gise84jQwwzo+IwCgYIKoZIzj0EAwIw
      HDEaMBgGA1UEAwwRc2hvcC5leGFtcGxlLnRlc3QwIBcNMjYxMjI3MDU1MDI5WhgP
      MjEyNjEyMDMwNTUwMjlaMBwxGjAYBgNVBAMMEXNob3AuZXhhbXBsZS50ZXN0MFkw
      EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAESKkFyZGISYCzBuJoQwVf4MU3DdDN/kvM
      ch2UG4aoscCW9lUcDTIxXrEtCoYlrODpO5eIqJazRdOBZ2uokbyiB6NrMGkwHQYD
      VR0OBBYEFOVs4/FguwOox6RKJgsJB4Brd7e+MB8GA1UdIwQYMBaAFOVs4/FguwOo
      x6RKJgsJB4Brd7e+MBwGA1UdEQQVMBOCEXNob3AuZXhhbXBsZS50ZXN0MAkGA1Ud
      EwQCMAAwCgYIKoZIzj0EAwIDSAAwRQIhAKFL9eaD+K28ttWoK8qJl8N4/eq6Di8v
      /df5/onq1jhqAiAKzbWV3KvZMkkIlym+YHhekwtEjwAg+PO4MawwKRURlQ==
      -----END CERTIFICATE-----
    PEM
  }

  wait = false
}

resource "ingress_service" "blog" {
  job         = ingress_job.this.name
  pool        = ingress_pool.open.name
  name        = "blog"
  protocol    = "http"
  discovery   = "nomad"
  middlewares = ["squeeze@file"]
  wait        = false
}

resource "ingress_service" "www" {
  job      = ingress_job.this.name
  pool     = ingress_pool.sidecar.name
  name     = "www"
  hosts    = ["www.example.test"]
  tls      = "none"
  redirect = { to = "https://example.test", permanent = false }
  wait     = false
}

# This key was made for the certificate below, and protects nothing.
locals {
  key = <<-PEM
    -----BEGIN PRIVATE KEY-----
    MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg9Z2g2Uw7cD+qK1Sj
    Vc+hadQ/Fr/cT3A8hy6LyK8hQXyhRANCAARIqQXJkYhJgLMG4mhDBV/gxTcN0M3+
    S8xyHZQbhqixwJb2VRwNMjFesS0KhiWs4Ok7l4iolrNF04Fna6iRvKIH
    -----END PRIVATE KEY-----
  PEM
}

resource "ingress_certificate" "shop" {
  job             = ingress_pool.main.job
  name            = "shop"
  private_key_pem = local.key
  default         = true
  force_destroy   = true
  wait            = false
  certificate_pem = <<-PEM
    -----BEGIN CERTIFICATE-----
    MIIBpzCCAU2gAwIBAgIUAPXtX59opO6D2gise84jQwwzo+IwCgYIKoZIzj0EAwIw
    HDEaMBgGA1UEAwwRc2hvcC5leGFtcGxlLnRlc3QwIBcNMjYxMjI3MDU1MDI5WhgP
    MjEyNjEyMDMwNTUwMjlaMBwxGjAYBgNVBAMMEXNob3AuZXhhbXBsZS50ZXN0MFkw
    EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAESKkFyZGISYCzBuJoQwVf4MU3DdDN/kvM
    ch2UG4aoscCW9lUcDTIxXrEtCoYlrODpO5eIqJazRdOBZ2uokbyiB6NrMGkwHQYD
    VR0OBBYEFOVs4/FguwOox6RKJgsJB4Brd7e+MB8GA1UdIwQYMBaAFOVs4/FguwOo
    x6RKJgsJB4Brd7e+MBwGA1UdEQQVMBOCEXNob3AuZXhhbXBsZS50ZXN0MAkGA1Ud
    EwQCMAAwCgYIKoZIzj0EAwIDSAAwRQIhAKFL9eaD+K28ttWoK8qJl8N4/eq6Di8v
    /df5/onq1jhqAiAKzbWV3KvZMkkIlym+YHhekwtEjwAg+PO4MawwKRURlQ==
    -----END CERTIFICATE-----
  PEM
}
