terraform {
  required_version = ">= 1.7"

  required_providers {
    ingress = { source = "terraformprovideringress/ingress", version = "~> 0.3.0" }
  }
}

# Terraform forgets the old resource, and the job keeps running.
removed {
  from = nomad_job.ingress

  lifecycle {
    destroy = false
  }
}

import {
  to = ingress_job.this
  id = "ingress"
}

resource "ingress_job" "this" {
  name = "ingress"
}

import {
  to = ingress_service.grafana
  id = "ingress/grafana"
}

resource "ingress_service" "grafana" {
  job  = ingress_job.this.name
  name = "grafana"
  port = 3000
}
