"""The built-in tabs. Each registers its FORM as a plugin's would."""
