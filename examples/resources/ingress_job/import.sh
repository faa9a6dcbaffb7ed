terraform import ingress_job.this ingress
terraform import ingress_job.edge ingress-edge@platform
