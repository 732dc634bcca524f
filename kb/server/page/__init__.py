"""The server's side of the web page, whose scripts are in ../static. None of it is part of the API."""
