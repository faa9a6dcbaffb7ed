http:
  middlewares:
    maintenance:
      errors:
        status: ["502-504"]
        service: status-pages
        query: /maintenance.html
  services:
    status-pages:
      loadBalancer:
        passHostHeader: false
        servers:
          - url: https://status.example.com
