//! The REST API and its clients.

use super::{Key, Unset};
use crate::values::{duration, size, text, within};

pub const KEYS: &[Key] = &[
    Key {
        name: "rest.address",
        default: Unset::Means("None"),
        meaning: "The host of the cluster that commands speak to when there is no `-m`, or several separated by commas.",
        set: |config, _, value| text(value).map(|it| config.rest_address = Some(it)),
    },
    Key {
        name: "rest.bind-address",
        default: Unset::Value("127.0.0.1"),
        meaning: "The address on which the REST API is served.",
        set: |config, _, value| text(value).map(|it| config.rest_bind_address = it),
    },
    Key {
        name: "rest.port",
        default: Unset::Means("8081, but an embedded run serves none"),
        meaning: "The port of the REST API. With 0, any that is free.",
        set: |config, _, value| within(value, 0, u16::MAX).map(|it| config.rest_port = Some(it)),
    },
    Key {
        name: "rest.server.max-content-length",
        default: Unset::Value("100mb"),
        meaning: "The largest upload of a package.",
        set: |config, _, value| size(value).map(|it| config.max_upload = it),
    },
    Key {
        name: "rest.token",
        default: Unset::Means("None"),
        meaning: "The token that a client sends. Other users of the machine can read a command line, so prefer the \
                  variable or a file.",
        set: |config, _, value| text(value).map(|it| config.rest_token = Some(it)),
    },
    Key {
        name: "client.timeout",
        default: Unset::Value("1 min"),
        meaning: "How long a client waits for an answer, and one that follows a job for a JobManager that has gone.",
        set: |config, _, value| duration(value, 1).map(|it| config.client_timeout = it),
    },
];
