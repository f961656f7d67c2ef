"""HTTP/1.1 on httptools' parser, with limits on what a client can make the server hold or wait for.

ASGI servers limit neither the time for a request's headers nor that for reading a reply, tell of a hang-up only when
asked, and spend more time on a request than a small model does.
"""
