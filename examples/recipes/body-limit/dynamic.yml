http:
  middlewares:
    max-10mb:
      buffering:
        maxRequestBodyBytes: 10000000
