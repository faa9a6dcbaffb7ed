resource "ingress_job" "this" {
  name           = "released"
  constraints    = [{ attribute = "$${node.class}", value = "edge" }]
  traefik        = { access_log = true }
  update         = { drain = "20s" }
  port_range     = { from = 4000, to = 4999 }
  dashboard_port = 8081
  metrics_port   = 8082
  wait           = false
}

resource "ingress_service" "plain" {
  job  = ingress_job.this.name
  name = "plain"
  wait = false
}

resource "ingress_service" "web" {
  job                          = ingress_job.this.name
  name                         = "web"
  port                         = 8080
  group                        = "shared"
  protocol                     = "http"
  read_timeout                 = "90s"
  proxy_protocol_trusted_cidrs = ["10.0.0.0/8"]
  allowed_cidrs                = ["192.0.2.0/24", "2001:db8::/32"]
  wait                         = false
}

resource "ingress_service" "db" {
  job                    = ingress_job.this.name
  name                   = "db"
  port                   = 5432
  upstream_port          = 6000
  group                  = "shared"
  destination            = "postgres"
  destination_datacenter = "dc2"
  host_network           = "private"
  wait                   = false
  timeouts               = { create = "1m" }
}

resource "consul_join" "client" {
  provider     = ingress
  agent        = "http://agent.test:8500"
  addresses    = ["server.test:8301"]
  max_attempts = 30
}
