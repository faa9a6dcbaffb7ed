terraform import ingress_pool.main ingress/main
terraform import ingress_pool.internal ingress-edge/internal@platform
