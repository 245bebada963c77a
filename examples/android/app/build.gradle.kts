plugins {
    id("com.android.application")
    id("com.chaquo.python")
}

android {
    namespace = "org.tinysight.example"
    compileSdk = 35

    defaultConfig {
        minSdk = 24
        targetSdk = 35
        versionCode = 1
        versionName = "1.0"
        ndk { abiFilters += listOf("arm64-v8a", "x86_64") }
    }

    compileOptions {
        sourceCompatibility = JavaVersion.VERSION_17
        targetCompatibility = JavaVersion.VERSION_17
    }
}

chaquopy {
    defaultConfig {
        // Chaquopy's OpenCV is built for 3.10, and for nothing later.
        version = "3.10"
        pip {
            install("numpy==1.26.2")
            install("opencv-python==4.5.1.48")
            install("pillow==11.0.0")
        }
    }
    // tinysight goes in as source. pip would ask for ai-edge-litert, which has no Android wheel, and
    // --no-deps would also drop the native libraries that NumPy and OpenCV need.
    // extractPackages is not needed: Chaquopy extracts the bundled models on import.
    sourceSets { getByName("main") { srcDir("../../../sdk") } }
}

dependencies {
    implementation("androidx.activity:activity:1.9.3")
    implementation("androidx.camera:camera-camera2:1.4.2")
    implementation("androidx.camera:camera-lifecycle:1.4.2")
    implementation("androidx.camera:camera-view:1.4.2")
    // Stay on 1.x: the Interpreter of LiteRT 2 runs only on the CPU.
    // Python finds these classes by name, so R8 needs: -keep class org.tensorflow.lite.** { *; }
    implementation("com.google.ai.edge.litert:litert:1.4.2")
    implementation("com.google.ai.edge.litert:litert-gpu:1.4.2")
    implementation("com.google.ai.edge.litert:litert-gpu-api:1.4.2")
}
