"""The work behind `tritoncheck record`: stands between a client and a server, and keeps requests as samples."""
