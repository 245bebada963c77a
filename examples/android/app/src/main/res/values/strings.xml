<?xml version="1.0" encoding="utf-8"?>
<resources>
    <string name="app_name">tinysight</string>
    <string name="starting">Starting…</string>
    <string name="needs_permission">Reading needs the camera. Tap here, then allow it under Permissions.</string>
    <string name="no_camera">The camera cannot be opened: %1$s</string>
</resources>
