//! What tools leave among sources. The build script shares this file.

/// Whether a file or folder of this name is a tool's output or cache.
pub fn is_generated(name: &str) -> bool {
    matches!(name, "target" | "node_modules" | "__pycache__" | ".venv" | ".tidemill" | ".git")
        || name.starts_with('.') && name.ends_with("cache")
        || name.ends_with(".egg-info")
        || name.ends_with(".tsbuildinfo")
}
