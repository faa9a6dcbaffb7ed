terraform import consul_join.client https://10.0.1.20:8501
terraform import ingress_consul_join.federation https://10.0.0.10:8501/wan
