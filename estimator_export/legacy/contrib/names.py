def modules() -> dict[str, dict[str, str]]:
    return {"tensorflow.contrib": {}}
