//! Dispatcher, ResourceManager and JobMasters.
