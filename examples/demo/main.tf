# `make demo` applies this to a cluster of its own, which NOMAD_ADDR and CONSUL_HTTP_ADDR name.
terraform {
  required_providers {
    ingress = { source = "terraformprovideringress/ingress" }
  }
}

# The shared Traefik job. With Docker on the nodes, it needs no settings at all.
resource "ingress_job" "this" {
  traefik = { driver = "raw_exec", command = var.traefik_path }
}

# One Traefik on each node. Services come and go in it, and nothing restarts.
resource "ingress_pool" "main" {
  job        = ingress_job.this.name
  name       = "main"
  http_port  = var.ports.http
  https_port = var.ports.https
  ports      = [var.ports.tcp]
}

# Every host below example.test gets a certificate. Without the last two settings, it would come from Let's Encrypt.
resource "ingress_acme_issuer" "local" {
  job           = ingress_job.this.name
  name          = "local"
  email         = "ops@example.test"
  domains       = ["example.test"]
  directory_url = var.acme_directory_url
  ca_pem        = var.acme_ca_pem
}

# An app in the mesh, reached over mutual TLS.
resource "ingress_service" "shop" {
  pool  = ingress_pool.main.name
  name  = "shop"
  hosts = ["shop.example.test"]
}

# An app outside it, from Consul's catalog.
resource "ingress_service" "blog" {
  pool      = ingress_pool.main.name
  name      = "blog"
  discovery = "consul"
  hosts     = ["blog.example.test"]
}

# A port of its own leads to the mesh service "hello", by TCP.
resource "ingress_service" "hello" {
  pool = ingress_pool.main.name
  name = "hello"
  port = var.ports.tcp
}

# A Consul agent that started alone joins the cluster.
resource "consul_join" "newcomer" {
  provider  = ingress
  agent     = var.new_agent
  addresses = [var.consul_server]
}

output "port" {
  value = ingress_service.hello.port
}
