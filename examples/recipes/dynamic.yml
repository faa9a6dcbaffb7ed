http:
  middlewares:
    compress:
      compress: {}
