resource "ingress_job" "this" {
  name     = "released"
  priority = 70
  traefik = {
    env           = { TZ = "UTC" }
    static_config = yamlencode({ log = { format = "json" } })
    driver_config = jsonencode({ cap_drop = ["all"] })
  }
  sidecar    = { driver_config = jsonencode({ pids_limit = 200 }) }
  port_range = { from = 4000, to = 4999 }
  wait       = false
}

resource "ingress_pool" "main" {
  job                             = ingress_job.this.name
  name                            = "main"
  ports                           = [5432]
  spare_ports                     = 2
  http_port                       = 80
  https_port                      = 443
  health_port                     = 8082
  dashboard_port                  = 8083
  shutdown_delay                  = "5s"
  read_timeout                    = "0s"
  proxy_protocol_trusted_cidrs    = ["10.0.0.0/8"]
  forwarded_headers_trusted_cidrs = ["10.1.0.0/16"]
  wait                            = false
}

resource "ingress_pool" "private" {
  job            = ingress_job.this.name
  name           = "private"
  host_network   = "private"
  consul_service = "released-private"
  wait           = false
}

resource "ingress_service" "db" {
  job           = ingress_job.this.name
  pool          = ingress_pool.main.name
  name          = "db"
  port          = 5432
  destination   = "postgres"
  allowed_cidrs = ["192.0.2.0/24"]
  wait          = false
}

resource "ingress_service" "spare" {
  job              = ingress_job.this.name
  pool             = ingress_pool.private.name
  name             = "spare"
  destination_peer = "partner"
  wait             = false
}

resource "ingress_service" "admin" {
  job               = ingress_job.this.name
  pool              = ingress_pool.main.name
  name              = "admin"
  destination       = "web"
  hosts             = ["shop.example.test", "*.shop.example.test"]
  path_prefix       = "/admin"
  strip_path_prefix = true
  basic_auth_users  = ["apache:$apr1$pepper12$cUp/BgaDaXwv5xBsnQG3J."]
  rate_limit        = 10
  request_headers   = { Authorization = "" }
  response_headers  = { X-Price = "$${5}" }
  wait              = false
}

resource "ingress_service" "sealed" {
  job         = ingress_job.this.name
  pool        = ingress_pool.main.name
  name        = "sealed"
  destination = "web"
  hosts       = ["sealed.example.test"]
  tls         = "passthrough"
  wait        = false
}

resource "ingress_service" "rpc" {
  job                             = ingress_job.this.name
  name                            = "rpc"
  destination                     = "web"
  protocol                        = "grpc"
  forwarded_headers_trusted_cidrs = ["10.1.0.0/16"]
  wait                            = false
}

# This key was made for the two certificates below, and protects nothing.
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

resource "ingress_certificate" "blog" {
  job                = ingress_pool.main.job
  name               = "blog"
  private_key_pem_wo = local.key
  wait               = false
  certificate_pem    = <<-PEM
    -----BEGIN CERTIFICATE-----
    MIIBpzCCAU2gAwIBAgIUScSu9Xd+gEdcFXBWMSmR/MHirUswCgYIKoZIzj0EAwIw
    HDEaMBgGA1UEAwwRYmxvZy5leGFtcGxlLnRlc3QwIBcNMjYxMjI3MDU1MDI5WhgP
    MjEyNjEyMDMwNTUwMjlaMBwxGjAYBgNVBAMMEWJsb2cuZXhhbXBsZS50ZXN0MFkw
    EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAESKkFyZGISYCzBuJoQwVf4MU3DdDN/kvM
    ch2UG4aoscCW9lUcDTIxXrEtCoYlrODpO5eIqJazRdOBZ2uokbyiB6NrMGkwHQYD
    VR0OBBYEFOVs4/FguwOox6RKJgsJB4Brd7e+MB8GA1UdIwQYMBaAFOVs4/FguwOo
    x6RKJgsJB4Brd7e+MBwGA1UdEQQVMBOCEWJsb2cuZXhhbXBsZS50ZXN0MAkGA1Ud
    EwQCMAAwCgYIKoZIzj0EAwIDSAAwRQIgAXl3YXvdi7uScXrGGSeKTR32twy1L7Dw
    JDU48Eu0FjECIQCIpYKJEl6T+bjNKRNBGIB9/KH/CMnxbKx2Wqo2LtHdig==
    -----END CERTIFICATE-----
  PEM
}

resource "consul_join" "client" {
  provider        = ingress
  agent           = "http://agent.test:8500"
  addresses       = ["server.test:8301"]
  wait_for_leader = true
}
