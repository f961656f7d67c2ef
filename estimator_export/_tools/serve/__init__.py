"""TF Serving's REST and gRPC APIs, and Vertex AI's container contract, over the runtime."""
