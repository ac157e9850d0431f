//! What the watermark and the allowed lateness mean for a window.

use tidemill_state::Window;

#[derive(Clone, Copy)]
pub(super) struct Time {
    pub(super) watermark: i64,
    pub(super) lateness: i64,
}

impl Time {
    pub(super) fn due(window: Window) -> i64 {
        window.end.saturating_sub(1)
    }

    pub(super) fn expiry(self, window: Window) -> i64 {
        Self::due(window).saturating_add(self.lateness)
    }

    pub(super) fn is_due(self, window: Window) -> bool {
        Self::due(window) <= self.watermark
    }

    pub(super) fn has_expired(self, window: Window) -> bool {
        self.expiry(window) <= self.watermark
    }

    pub(super) fn next_timer(self, window: Window) -> i64 {
        if self.is_due(window) { self.expiry(window) } else { Self::due(window) }
    }

    pub(super) fn is_late(self, timestamp: i64) -> bool {
        timestamp.saturating_add(self.lateness) <= self.watermark
    }
}
