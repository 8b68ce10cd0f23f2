//! Flarewalk's browser viewer and its local server.
