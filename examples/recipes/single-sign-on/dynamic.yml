http:
  middlewares:
    sso:
      forwardAuth:
        address: https://auth.example.com/verify
        authResponseHeaders: [Remote-User, Remote-Groups]
