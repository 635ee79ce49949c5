"""Tables and queries of any database that SQLAlchemy has a driver for."""
